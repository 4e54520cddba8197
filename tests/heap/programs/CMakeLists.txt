add_custom_target(heap_programs)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# heap_program(NAME SOURCE FLAG...)
function(heap_program name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads)
  add_dependencies(heap_programs ${name})
endfunction()

set(hoard ${PROJECT_SOURCE_DIR}/tests/workloads/hoard.cpp)
heap_program(hoard_unoptimised ${hoard} -O0 -no-pie)
heap_program(hoard_without_rtti ${hoard} -O3 -fno-rtti)
heap_program(hoard_static_stripped ${hoard} -Os -static -s)
heap_program(heap_shapes heap_shapes.cpp -O1)
heap_program(heap_waits heap_waits.cpp -O1)
heap_program(heap_stages heap_stages.c -O1 -g -I${PROJECT_SOURCE_DIR})

add_library(bump_malloc MODULE bump_malloc.c)
target_compile_options(bump_malloc PRIVATE -fno-builtin)
add_dependencies(heap_programs bump_malloc)

add_library(typed_library SHARED typed_library.c)
target_compile_options(typed_library PRIVATE -g)
heap_program(typed_c typed_structs.c -O2 -g)
target_link_libraries(typed_c PRIVATE typed_library)
heap_program(typed_c_with_jemalloc typed_structs.c -O2 -g)
target_link_libraries(typed_c_with_jemalloc PRIVATE typed_library -l:libjemalloc_pic.a m)
heap_program(typed_gnu typed_containers.cpp -O2 -g)

# foreign_program(NAME SOURCE COMPILER FLAG...), by a compiler that CMake does not drive.
function(foreign_program name source compiler)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  add_custom_command(OUTPUT ${name} COMMAND ${compiler} ${source} ${ARGN} -g -o ${name} DEPENDS ${source})
  add_custom_target(build_${name} DEPENDS ${name})
  add_dependencies(heap_programs build_${name})
endfunction()

if(CMAKE_CROSSCOMPILING)
  return()
endif()
foreign_program(typed_rust typed_rust.rs rustc -O)
# scripts/common.sh unpacks libc++ there.
set(llvm ${PROJECT_BINARY_DIR}/libc++)
foreign_program(typed_llvm typed_containers.cpp clang++ -std=c++20 -O2 -nostdinc++ -isystem ${llvm}/include/c++/v1
                -nostdlib++ -L${llvm}/lib -l:libc++.a -l:libc++abi.a)
