find_package(benchmark REQUIRED)

# gyre_add_benchmark(NAME LIBRARY...): build/bench/NAME, one Google Benchmark program of the sources in
# the current directory. It gets the library's main function unless it has its own.
function(gyre_add_benchmark name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} benchmark::benchmark_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endfunction()

gyre_add_subdirectories(*)
