if(NOT EXISTS ${GYRE_INCLUDE_DIR}/platform/cpu/call_stub.h)
  add_library(gyre_attach STATIC ../unported/attach.cpp)
  target_link_libraries(gyre_attach PUBLIC gyre_platform gyre_buffer)
  return()
endif()

gyre_add_library(gyre_attach gyre_platform gyre_buffer gyre_symbols gyre_stacks)
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
target_sources(gyre_attach PRIVATE ${sources})
