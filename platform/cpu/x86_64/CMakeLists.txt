target_sources(gyre_signal_safe PRIVATE instructions.cpp call_stub.S continued_call.S repeated_call.S stack_switch.S)

add_library(gyre_disassembler STATIC code_reading.cpp disassembler.cpp instruction_cache.cpp
  symbolic_frame.cpp value_flow.cpp)
target_link_libraries(gyre_disassembler PUBLIC absl::flat_hash_map absl::flat_hash_set
  PRIVATE PkgConfig::capstone fmt::fmt)

set(GYRE_FIRST_GLIBC_VERSION GLIBC_2.2.5 CACHE INTERNAL "As in symbol_versions.h")

# The code and flags that only libgyre.so gets. Without -mprfchw, a prefetch for writing only reads, and
# leaves the cache line shared with the collector.
add_library(gyre_cpu_agent OBJECT string_functions.cpp)
gyre_make_signal_safe(gyre_cpu_agent)
target_compile_options(gyre_cpu_agent PRIVATE -O2 -fno-builtin INTERFACE -mprfchw)
set_target_properties(gyre_cpu_agent PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
target_link_options(gyre_cpu_agent INTERFACE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/symbol_versions.map)
