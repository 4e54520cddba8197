# The build tree has the shape of an installation: the command and the library find each other
# by their relative paths.
set(GYRE_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(GYRE_LIB_DIR ${PROJECT_BINARY_DIR}/lib)

# Adds every directory that matches one of the patterns and has a CMakeLists.txt.
function(gyre_add_subdirectories)
  foreach(pattern IN LISTS ARGN)
    file(GLOB lists CONFIGURE_DEPENDS ${pattern}/CMakeLists.txt)
    foreach(list IN LISTS lists)
      cmake_path(GET list PARENT_PATH directory)
      add_subdirectory(${directory})
    endforeach()
  endforeach()
endfunction()

# gyre_add_library(NAME DEPENDENCY...): a static library of the sources in the current directory.
function(gyre_add_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# Builds a target fit for the profiled process: no C++ runtime, and no symbol exported by accident.
function(gyre_make_signal_safe target)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility-inlines-hidden>
    -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE -ftls-model=initial-exec
    -fasynchronous-unwind-tables -ffunction-sections -fno-plt)
endfunction()
