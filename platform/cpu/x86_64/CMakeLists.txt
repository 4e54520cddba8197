target_sources(gyre_signal_safe PRIVATE instructions.cpp call_stub.S continued_call.S repeated_call.S stack_switch.S)
target_sources(gyre_platform PRIVATE trace/call_stub.cpp trace/continued_call.cpp)
target_sources(gyre_disassembler PRIVATE effects.cpp value_flow.cpp walk_steps.cpp)

set(GYRE_FIRST_GLIBC_VERSION GLIBC_2.2.5 CACHE INTERNAL "As in symbol_versions.h")

target_sources(gyre_cpu_agent PRIVATE fast_strings.cpp)
# Without this, a prefetch for writing only reads, and leaves the cache line shared with the collector.
target_compile_options(gyre_cpu_agent INTERFACE -mprfchw)
