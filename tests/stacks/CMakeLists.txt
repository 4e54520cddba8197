gyre_add_test(stacks_test gyre_collector)
target_compile_definitions(stacks_test PRIVATE GYRE_HARDENING="${GYRE_HARDENING}")
