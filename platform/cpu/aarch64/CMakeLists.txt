# Clang's __builtin_dwarf_cfa, on which GYRE_THIS_FRAME rests, gives another address on this CPU.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  message(FATAL_ERROR "On aarch64, gyre must be built with GCC.")
endif()

target_sources(gyre_signal_safe PRIVATE first_argument.cpp instructions.cpp repeated_call.cpp
  call_stub.S continued_call.S repeated_call.S stack_switch.S)
target_sources(gyre_platform PRIVATE trace/call_stub.cpp trace/continued_call.cpp trace/traced_registers.cpp)
target_sources(gyre_disassembler PRIVATE effects.cpp value_flow.cpp walk_steps.cpp)

set(GYRE_FIRST_GLIBC_VERSION GLIBC_2.17 CACHE INTERNAL "As in symbol_versions.h")

target_sources(gyre_cpu_agent PRIVATE fast_strings.cpp outline_atomics.cpp)
# For those atomics, in libgyre.so too, which is linked without the default libraries.
target_link_libraries(gyre_signal_safe INTERFACE gcc)
