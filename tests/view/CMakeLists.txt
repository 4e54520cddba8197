gyre_add_test(view_test gyre_symbols)
add_dependencies(view_test gyre gyre_agent)
