gyre_add_test(python_test gyre_timed_main gyre_runtimes)
target_sources(python_test PRIVATE ../end_to_end/end_to_end.cpp)

add_library(python_native SHARED programs/native.c)
set_target_properties(python_native PROPERTIES OUTPUT_NAME native)
add_library(python_bare SHARED programs/bare.c)
set_target_properties(python_bare PROPERTIES OUTPUT_NAME bare)
target_compile_options(python_bare PRIVATE -g0 -fomit-frame-pointer -fno-asynchronous-unwind-tables)
add_executable(embed programs/embed.c)
add_executable(future_python programs/future_python.c)
set_target_properties(future_python PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(python_test gyre gyre_agent python_native python_bare embed future_python)

# The test compiles this against the headers of the Python that it is given. The target is for the linter.
add_executable(print_layout EXCLUDE_FROM_ALL programs/print_layout.c)
file(GLOB headers LIST_DIRECTORIES true /usr/include/python3*)
target_include_directories(print_layout SYSTEM PRIVATE ${headers})
