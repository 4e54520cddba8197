# The names of the system calls come from the kernel's headers.
execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM -include sys/syscall.h -x c /dev/null
                OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "__NR_[a-z0-9_]+ [0-9]+" calls "${macros}")
list(TRANSFORM calls REPLACE "__NR_(.+) (.+)" "case \\2: return \"\\1\"")
list(JOIN calls ";\n" cases)
file(CONFIGURE OUTPUT system_call_cases.inc CONTENT "@cases@;\n")

gyre_add_library(gyre_symbols gyre_platform gyre_disassembler absl::flat_hash_map absl::strings
                 PkgConfig::elfutils PkgConfig::decompressors ${IBERTY_LIBRARY})
file(GLOB parts CONFIGURE_DEPENDS */*.cpp)
target_sources(gyre_symbols PRIVATE ${parts})
target_include_directories(gyre_symbols PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
