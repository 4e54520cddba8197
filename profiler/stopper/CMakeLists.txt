if(NOT EXISTS ${GYRE_INCLUDE_DIR}/platform/cpu/continued_call.h)
  add_library(gyre_stopper STATIC ../unported/stopper.cpp)
  target_link_libraries(gyre_stopper PUBLIC gyre_platform)
  return()
endif()

gyre_add_library(gyre_stopper gyre_attach gyre_stacks)
