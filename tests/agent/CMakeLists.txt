gyre_add_test(agent_test gyre_buffer)
add_dependencies(agent_test gyre_agent)
# So that its frames are like those of real programs.
set_source_files_properties(unwinder_test.cpp PROPERTIES COMPILE_OPTIONS "-O2;${GYRE_HARDENING}")
