file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_agent SHARED ${sources})
gyre_make_signal_safe(gyre_agent)
# Some wrappers rely on tail calls, in every type of build.
target_compile_options(gyre_agent PRIVATE -O2)
target_link_libraries(gyre_agent PRIVATE gyre_buffer gyre_cpu_agent)
# Linked as C, so that a use of the C++ runtime is an error. Bound at load, since lazy binding is not
# safe in a handler and needs kilobytes of stack.
set_target_properties(gyre_agent PROPERTIES
  OUTPUT_NAME gyre LIBRARY_OUTPUT_DIRECTORY ${GYRE_LIB_DIR} LINKER_LANGUAGE C)
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
target_link_options(gyre_agent PRIVATE
  LINKER:-z,defs LINKER:-z,now LINKER:-z,nodelete LINKER:--gc-sections LINKER:-Bsymbolic-functions
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

install(TARGETS gyre_agent LIBRARY DESTINATION lib)
install(DIRECTORY ../include/gyre DESTINATION include)
