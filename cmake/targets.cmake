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
# It is optimised in every type of build, which drops checks that would throw, and gives wrappers their tail calls.
function(gyre_make_signal_safe target)
  target_compile_options(${target} PRIVATE -O2
    $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility-inlines-hidden>
    -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE -ftls-model=initial-exec
    -fasynchronous-unwind-tables -ffunction-sections -fno-plt
    $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fno-builtin-bcmp>)
  # These are compiled a file at a time in every build, so that users run the very library that was tested.
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<cmake/precompiled_signal_safe.h$<ANGLE-R>>")
endfunction()

# gyre_add_precompiled_header(NAME HEADER LIBRARY...): HEADER, compiled once with the libraries' flags.
function(gyre_add_precompiled_header name header)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_precompile_headers(${name} PRIVATE ${header})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# A file whose flags differ from the header's parses the headers itself.
set(CMAKE_PCH_WARN_INVALID OFF)
function(gyre_use_precompiled_header target name)
  target_precompile_headers(${target} REUSE_FROM ${name})
  target_compile_options(${target} PRIVATE -fPIC)  # as the header has, in an executable too
  # With a precompiled header, GCC 12 merges functions of unrelated types and then warns of their bounds.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-ipa-icf>)
endfunction()

# Gives the header to each target under `directory` that has none of its own.
function(gyre_use_precompiled_header_under directory name)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(own_header ${target} PRECOMPILE_HEADERS)
    get_target_property(wants_none ${target} DISABLE_PRECOMPILE_HEADERS)
    get_target_property(type ${target} TYPE)
    if(NOT own_header AND NOT wants_none AND type MATCHES "STATIC_LIBRARY|OBJECT_LIBRARY|EXECUTABLE")
      gyre_use_precompiled_header(${target} ${name})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    gyre_use_precompiled_header_under(${child} ${name})
  endforeach()
endfunction()
