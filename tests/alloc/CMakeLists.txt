gyre_add_test(alloc_test)
add_dependencies(alloc_test gyre gyre_agent workload_churn ledger_of_blocks)

add_library(early_blocks SHARED programs/early_blocks.c)
add_executable(ledger_of_blocks programs/ledger_of_blocks.cpp)
target_link_libraries(ledger_of_blocks PRIVATE early_blocks Threads::Threads)
foreach(target early_blocks ledger_of_blocks)
  target_compile_options(${target} PRIVATE -O1 -g -fno-builtin -fno-inline)
endforeach()
