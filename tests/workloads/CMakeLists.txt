# Programs that print the truth about themselves. Each NAME.cpp is the target workload_NAME and becomes
# build/workloads/NAME; each NAME.c becomes the library build/workloads/NAME.so.
add_custom_target(workloads)
add_compile_options(-O2 -g)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  if(source MATCHES "\\.c$")
    add_library(workload_${name} MODULE ${source})
  else()
    add_executable(workload_${name} ${source})
  endif()
  set_target_properties(workload_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX "")
  target_link_libraries(workload_${name} PRIVATE Threads::Threads)
  add_dependencies(workloads workload_${name})
endforeach()
