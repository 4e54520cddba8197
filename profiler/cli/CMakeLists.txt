file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_commands OBJECT ${sources})
target_compile_definitions(gyre_commands PRIVATE GYRE_VERSION="${PROJECT_VERSION}")
foreach(part platform json symbols collector report heap view attach stopper top)
  target_link_libraries(gyre_commands PUBLIC $<TARGET_NAME_IF_EXISTS:gyre_${part}>)
endforeach()
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

add_executable(gyre)
target_link_libraries(gyre PRIVATE gyre_commands)
if(NOT GYRE_SYSTEM_LIBRARIES)
  gyre_make_self_contained(gyre)
endif()
set_target_properties(gyre PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GYRE_BIN_DIR})
install(TARGETS gyre RUNTIME DESTINATION bin)

# The command writes its own manual page and completion, from the table that its parser is made from.
add_custom_command(TARGET gyre POST_BUILD
  COMMAND gyre manual gyre.1.gz
  COMMAND gyre completion bash gyre.bash
  COMMAND gyre completion zsh _gyre
  BYPRODUCTS gyre.1.gz gyre.bash _gyre)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gyre.1.gz DESTINATION share/man/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gyre.bash DESTINATION share/bash-completion/completions RENAME gyre)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_gyre DESTINATION share/zsh/vendor-completions)
