find_package(rapidcheck REQUIRED)
gyre_add_test(buffer_test gyre_buffer rapidcheck)
add_subdirectory(stress)
