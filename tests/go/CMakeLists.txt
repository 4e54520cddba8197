# build/go/ has the program in programs/, built in several ways.
file(GLOB program_sources CONFIGURE_DEPENDS programs/*)
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/go/built
  COMMAND ${CMAKE_COMMAND} -E env ${GYRE_GO_VARIABLES}
    ${CMAKE_CURRENT_SOURCE_DIR}/build_programs.sh go ${PROJECT_BINARY_DIR}/go
  DEPENDS build_programs.sh ${program_sources})
add_custom_target(go_programs DEPENDS ${PROJECT_BINARY_DIR}/go/built)

gyre_add_test(go_test gyre_timed_main gyre_collector)
target_sources(go_test PRIVATE ../end_to_end/end_to_end.cpp)
add_dependencies(go_test go_programs gyre gyre_agent launcher_without_perf)
