# Makes the command a static program, which needs no library where it runs. It does so by changing the imported
# targets of dependencies.cmake, so the other CMake files and all compiler flags are the same either way.

function(gyre_set_location target file)
  get_target_property(configurations ${target} IMPORTED_CONFIGURATIONS)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${file})
  foreach(configuration IN LISTS configurations)
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION_${configuration} ${file})
  endforeach()
endfunction()

# Debian has no archive of fmt. So one is compiled from its headers, keeping all that they mark as its API.
file(CONFIGURE OUTPUT fmt_archive.cpp CONTENT "#include <fmt/format.h>\n")
add_library(gyre_fmt STATIC ${PROJECT_BINARY_DIR}/fmt_archive.cpp)
target_include_directories(gyre_fmt SYSTEM PRIVATE ${FMT_INCLUDE_DIR})
target_compile_options(gyre_fmt PRIVATE -DFMT_HEADER_ONLY "-DFMT_API=__attribute__((used))" -w)
# Clang would put a base's destructor in the place of an inline one that adds nothing, and emit none.
target_compile_options(gyre_fmt PRIVATE "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -mno-constructor-aliases>")
set_target_properties(gyre_fmt PROPERTIES DISABLE_PRECOMPILE_HEADERS ON EXPORT_COMPILE_COMMANDS OFF)
gyre_set_location(fmt::fmt ${PROJECT_BINARY_DIR}/libgyre_fmt.a)
add_dependencies(fmt::fmt gyre_fmt)

get_directory_property(imported_targets IMPORTED_TARGETS)
foreach(target IN LISTS imported_targets)
  get_target_property(type ${target} TYPE)
  if(target MATCHES "^PkgConfig::(.+)")
    # The linker picks the archive for a bare name, and these names include the library's own dependencies.
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${${CMAKE_MATCH_1}_STATIC_LIBRARIES}"
                                               INTERFACE_LINK_DIRECTORIES "${${CMAKE_MATCH_1}_STATIC_LIBRARY_DIRS}")
  elseif(type MATCHES "SHARED_LIBRARY|UNKNOWN_LIBRARY")
    get_target_property(location ${target} LOCATION)
    string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive ${location})
    if(EXISTS ${archive})
      gyre_set_location(${target} ${archive})
    endif()
  endif()
endforeach()

add_library(gyre_elfutils_trees STATIC cmake/elfutils_trees.c)
target_compile_definitions(gyre_elfutils_trees PRIVATE _GNU_SOURCE)
set_target_properties(gyre_elfutils_trees PROPERTIES DISABLE_PRECOMPILE_HEADERS ON UNITY_BUILD OFF)
set_property(TARGET PkgConfig::elfutils APPEND PROPERTY INTERFACE_LINK_LIBRARIES gyre_elfutils_trees)

include(CheckLinkerFlag)
check_linker_flag(CXX -static GYRE_HAS_STATIC_RUNTIME)
get_target_property(abseil absl::strings LOCATION)
if(NOT GYRE_HAS_STATIC_RUNTIME OR NOT abseil MATCHES "\\.a$")
  message(FATAL_ERROR "A self-contained gyre needs the static archives of libc, libstdc++ and its other libraries, "
                      "which this system lacks. Install them, or configure with -DGYRE_SYSTEM_LIBRARIES=ON.")
endif()

function(gyre_make_self_contained target)
  # The linker lists the files that it has used, for the notices.
  set(inputs ${CMAKE_CURRENT_BINARY_DIR}/linked_files.d)
  set(notices ${CMAKE_CURRENT_BINARY_DIR}/NOTICES)
  # It is not position-independent: relocating Capstone's tables would double the time that a collector takes to start.
  target_link_options(${target} PRIVATE -static LINKER:--gc-sections LINKER:--dependency-file=${inputs})
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON LINK_DEPENDS_NO_SHARED ON)
  get_property(headers GLOBAL PROPERTY GYRE_COMPILED_HEADERS)
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -DLINKED=${inputs} "-DHEADERS=${headers}" -DOUTPUT=${notices}
            -DSYSROOT=${CMAKE_SYSROOT} -P ${PROJECT_SOURCE_DIR}/cmake/notices.cmake
    BYPRODUCTS ${notices} VERBATIM)
  install(FILES ${notices} DESTINATION share/doc/gyre)
endfunction()
