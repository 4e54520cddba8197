gyre_add_test(readers_test)
add_dependencies(readers_test gyre)
