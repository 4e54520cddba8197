gyre_add_test(runtimes_test gyre_timed_main)
target_sources(runtimes_test PRIVATE ../end_to_end/end_to_end.cpp)
add_dependencies(runtimes_test gyre gyre_agent)
