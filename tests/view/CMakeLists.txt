gyre_add_test(view_test gyre_timed_main gyre_symbols gyre_view)
add_dependencies(view_test gyre gyre_agent)
