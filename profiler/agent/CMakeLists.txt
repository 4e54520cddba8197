# The library is linked against a stand-in for libc, which has only the names in libc_imports.txt, in their
# oldest version. So whichever glibc it is built with, it loads under any.
file(STRINGS linking/libc_imports.txt lines REGEX "^[^#]")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS linking/libc_imports.txt)
string(REGEX REPLACE "[ ;]+" ";" imports "${lines}")
string(REGEX REPLACE "([^;]+);?" ".globl \\1\n.type \\1, %function\n\\1:\n" labels "${imports}")
file(CONFIGURE OUTPUT libc_stand_in.S CONTENT "@labels@.section .note.GNU-stack, \"\"\n")
file(CONFIGURE OUTPUT libc_stand_in.map CONTENT "@GYRE_FIRST_GLIBC_VERSION@ { global: @imports@; };\n")
add_library(gyre_libc_stand_in SHARED ${CMAKE_CURRENT_BINARY_DIR}/libc_stand_in.S)
set_target_properties(gyre_libc_stand_in PROPERTIES LINKER_LANGUAGE C)
target_link_options(gyre_libc_stand_in PRIVATE
  -nostdlib LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/libc_stand_in.map)
target_link_libraries(gyre_libc_stand_in PRIVATE -Wl,-soname,libc.so.6)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_agent SHARED ${sources})
gyre_make_signal_safe(gyre_agent)
target_link_libraries(gyre_agent PRIVATE gyre_buffer gyre_cpu_agent gyre_libc_stand_in gcc)
# Linked as C, so that a use of the C++ runtime is an error. Bound at load, since lazy binding is not
# safe in a handler and needs kilobytes of stack.
set_target_properties(gyre_agent PROPERTIES
  OUTPUT_NAME gyre LIBRARY_OUTPUT_DIRECTORY ${GYRE_LIB_DIR} LINKER_LANGUAGE C SKIP_BUILD_RPATH ON)
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
target_link_options(gyre_agent PRIVATE
  -nodefaultlibs LINKER:--wrap=getauxval
  LINKER:-z,defs LINKER:-z,now LINKER:-z,nodelete LINKER:--gc-sections LINKER:-Bsymbolic-functions
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

install(TARGETS gyre_agent LIBRARY DESTINATION lib)
install(DIRECTORY ../include/gyre DESTINATION include)
