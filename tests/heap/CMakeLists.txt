add_subdirectory(programs)
gyre_add_test(heap_test gyre_heap)
add_dependencies(heap_test gyre gyre_agent heap_programs workload_hoard)
