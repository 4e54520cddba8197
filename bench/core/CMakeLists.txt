gyre_add_benchmark(core_bench gyre_collector ${CMAKE_DL_LIBS})
