add_executable(released_shop program/shop.cpp)
target_compile_options(released_shop PRIVATE -O1)

gyre_add_test(released_test)
add_dependencies(released_test gyre gyre_agent released_shop)
