gyre_add_test(end_to_end_test gyre_timed_main)
add_dependencies(end_to_end_test gyre gyre_agent slow_lock_server workloads launcher_without_perf
  host_blocking_calls host_own_signals host_whole_transfers)

# build/workloads/WORKLOAD_VARIANT: a workload under other compiler flags.
function(add_variant workload variant)
  set(name ${workload}_${variant})
  add_executable(${name} ../workloads/${workload}.cpp)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads
    POSITION_INDEPENDENT_CODE OFF EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(end_to_end_test ${name})
endfunction()

add_variant(split unoptimised -O0 -g -fno-pie -no-pie)
add_variant(split aggressive -O3 -flto -fPIE -fno-plt ${GYRE_HARDENING}
  $<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,-mstackrealign,-fomit-frame-pointer> -static-libstdc++)
add_variant(split without_tables -Os -fPIE -fno-exceptions -fno-asynchronous-unwind-tables -fno-omit-frame-pointer)
add_variant(puppet static -static)

set(GYRE_MUSL_COMPILER musl-gcc CACHE STRING "The command that compiles the tests' programs against musl")
# build/workloads/NAME_VARIANT, by a compiler that CMake does not drive.
function(add_foreign_build name variant)
  set(program ${PROJECT_BINARY_DIR}/workloads/${name}_${variant})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/programs/${name}.c)
  add_custom_command(OUTPUT ${program} COMMAND ${ARGN} -O2 -g ${source} -o ${program} DEPENDS ${source})
  target_sources(end_to_end_test PRIVATE ${program})
endfunction()

add_foreign_build(cancelled_writer static_musl ${GYRE_MUSL_COMPILER} -static)
add_foreign_build(three_parts dynamic ${CMAKE_C_COMPILER})
add_foreign_build(three_parts static_glibc ${CMAKE_C_COMPILER} -static)
add_foreign_build(three_parts debug_frame ${CMAKE_C_COMPILER} -fno-asynchronous-unwind-tables)
add_foreign_build(three_parts static_musl ${GYRE_MUSL_COMPILER} -static)
add_foreign_build(three_parts dynamic_musl ${GYRE_MUSL_COMPILER})
