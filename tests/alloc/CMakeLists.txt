gyre_add_test(alloc_test gyre_timed_main gyre_listen)
target_sources(alloc_test PRIVATE ../report/profile_builder.cpp)
add_dependencies(alloc_test gyre gyre_agent workload_churn)

function(prepare_for_alloc_test target)
  target_compile_options(${target} PRIVATE -O1 -g -fno-builtin -fno-inline)
  add_dependencies(alloc_test ${target})
endfunction()

foreach(library deep_plugin early_blocks malloc_shim)
  add_library(${library} SHARED programs/${library}.c)
  prepare_for_alloc_test(${library})
endforeach()

add_library(ledger OBJECT programs/ledger_of_blocks.cpp)
target_link_libraries(ledger PUBLIC early_blocks Threads::Threads)
prepare_for_alloc_test(ledger)

# add_ledger(NAME LIBRARY...): the same program, with another allocator.
function(add_ledger name)
  add_executable(${name} $<TARGET_OBJECTS:ledger>)
  target_link_libraries(${name} PRIVATE ledger ${ARGN})
  prepare_for_alloc_test(${name})
endfunction()

add_ledger(ledger_of_blocks)
add_ledger(ledger_with_jemalloc jemalloc)
add_ledger(ledger_with_tcmalloc -l:libtcmalloc_minimal.so.4)
add_ledger(ledger_with_mimalloc mimalloc)
add_ledger(ledger_with_mimalloc_new mimalloc)
target_sources(ledger_with_mimalloc_new PRIVATE programs/mimalloc_new.cpp)
add_ledger(ledger_with_own_jemalloc -l:libjemalloc_pic.a)
add_ledger(ledger_with_hidden_jemalloc -l:libjemalloc_pic.a)
target_link_options(ledger_with_hidden_jemalloc PRIVATE LINKER:--exclude-libs,ALL)
