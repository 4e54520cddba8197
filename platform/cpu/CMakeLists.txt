# What is here serves every CPU. Each also has a folder, and a link in the build tree makes "platform/cpu/NAME.h"
# mean the header in the folder of the CPU that is being built for.
set(cpu ${CMAKE_CURRENT_SOURCE_DIR}/${CMAKE_SYSTEM_PROCESSOR})
if(NOT IS_DIRECTORY ${cpu})
  message(FATAL_ERROR "gyre has no port to ${CMAKE_SYSTEM_PROCESSOR}: see docs/architecture.md")
endif()
file(MAKE_DIRECTORY ${GYRE_INCLUDE_DIR}/platform)
file(CREATE_LINK ${cpu} ${GYRE_INCLUDE_DIR}/platform/cpu SYMBOLIC)

file(GLOB instruction_sets CONFIGURE_DEPENDS */instruction_set.cpp)
add_library(gyre_disassembler STATIC code_reading.cpp disassembler.cpp symbolic_frame.cpp ${instruction_sets})
target_link_libraries(gyre_disassembler PUBLIC absl::flat_hash_map absl::flat_hash_set
  PRIVATE PkgConfig::capstone fmt::fmt)
# They use the same private names.
set_source_files_properties(${instruction_sets} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The code and flags that only libgyre.so gets.
add_library(gyre_cpu_agent OBJECT string_functions.cpp)
gyre_make_signal_safe(gyre_cpu_agent)
target_compile_options(gyre_cpu_agent PRIVATE -fno-builtin)
set_target_properties(gyre_cpu_agent PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
target_link_options(gyre_cpu_agent INTERFACE LINKER:--version-script=${cpu}/symbol_versions.map)

add_subdirectory(${cpu})
