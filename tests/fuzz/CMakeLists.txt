gyre_add_test(fuzz_test gyre_report)
# All that reads a file.
gyre_sanitize(fuzz_test gyre_heap gyre_formats gyre_model gyre_symbols gyre_json gyre_platform)
target_sources(fuzz_test PRIVATE ../report/profile_builder.cpp)
add_dependencies(fuzz_test go_programs)
