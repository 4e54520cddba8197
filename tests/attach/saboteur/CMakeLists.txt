# A copy of the command with faults linked in, which tests switch on by variables. Nothing can be preloaded into the
# real one, since it is static. Like that, it finds the library in ../lib.
add_executable(sabotaged_gyre saboteur.c)
target_compile_definitions(sabotaged_gyre PRIVATE _GNU_SOURCE)
target_link_libraries(sabotaged_gyre PRIVATE gyre_commands)
target_link_options(sabotaged_gyre PRIVATE LINKER:--wrap=ptrace LINKER:--wrap=process_vm_readv)
set_target_properties(sabotaged_gyre PROPERTIES
  OUTPUT_NAME gyre RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sabotaged LINKER_LANGUAGE CXX)
