add_executable(api_user api_user.c)
target_compile_options(api_user PRIVATE -std=c99 -pedantic -O2 -fno-optimize-sibling-calls)

gyre_add_test(api_test gyre_timed_main)
add_dependencies(api_test api_user gyre gyre_agent)
