# The readers are built again under AddressSanitizer. What they call comes from the usual libraries.
set(profiler ${PROJECT_SOURCE_DIR}/profiler)
file(GLOB_RECURSE parts CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/json/*.cpp ${profiler}/symbols/*.cpp ${profiler}/heap/formats/*.cpp
  ${profiler}/model/*.cpp ${profiler}/formats/gecko/*.cpp)
list(FILTER parts EXCLUDE REGEX "/([a-z0-9]+_writer|catalogue|frame_table|debuginfod|jit_symbols|growing_file)\\.cpp$")
add_library(sanitized_readers OBJECT ${parts}
  ${PROJECT_SOURCE_DIR}/platform/io/input_file.cpp ${profiler}/heap/graph_builder.cpp)
target_link_libraries(sanitized_readers PUBLIC gyre_heap gyre_report)
target_include_directories(sanitized_readers PRIVATE $<TARGET_PROPERTY:gyre_symbols,INCLUDE_DIRECTORIES>)
target_compile_options(sanitized_readers PUBLIC -fsanitize=address -D_GLIBCXX_ASSERTIONS -O0 PRIVATE -UNDEBUG)
target_link_options(sanitized_readers PUBLIC -fsanitize=address)
target_precompile_headers(sanitized_readers PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
set_target_properties(sanitized_readers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

gyre_add_test(fuzz_test sanitized_readers)
target_sources(fuzz_test PRIVATE ../report/profile_builder.cpp)
add_dependencies(fuzz_test go_programs)
