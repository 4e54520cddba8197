cmake_minimum_required(VERSION 3.22)
if(NOT CMAKE_CURRENT_SOURCE_DIR STREQUAL CMAKE_SOURCE_DIR)
  include(cmake/header_only.cmake)
  return()
endif()
project(gyre VERSION 0.1.0 DESCRIPTION "A sampling profiler for unmodified Linux programs" LANGUAGES C CXX ASM)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(BUILD_TESTING "Build the tests and the benchmarks" ON)
option(GYRE_SYSTEM_LIBRARIES "Link the command with the system's shared libraries, as a distribution would" OFF)
option(GYRE_WERROR "Treat warnings as errors" OFF)
# The product's files are compiled in batches, so that the templates they share are instantiated and optimised once.
# A developer's batches are smaller, for quick rebuilds. scripts/lint checks that no two files of a library define
# the same private name.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
if(BUILD_TESTING AND NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)
elseif(NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 40)
endif()
# GCC takes the files of a batch for headers, and so objects to their types in unnamed namespaces.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
add_compile_options(-Wall -Wextra $<$<BOOL:${GYRE_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)
# Holds the link through which "platform/cpu/..." is included: see platform/CMakeLists.txt.
set(GYRE_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/profiler/include ${GYRE_INCLUDE_DIR})

# Debian 12's RapidJSON and libstdc++ have code that a current Clang refuses, or warns about, before it is used.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options(-Wno-deprecated-declarations -Wno-unknown-warning-option -Wno-delayed-template-parsing-in-cxx20
                      $<$<COMPILE_LANGUAGE:CXX>:-fdelayed-template-parsing>)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)  # Clang misparses delayed templates that come from one
endif()

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
if(NOT GYRE_SYSTEM_LIBRARIES)
  include(cmake/self_contained.cmake)
endif()

add_subdirectory(platform)
gyre_add_subdirectories(json profiler/*)
gyre_add_precompiled_header(gyre_headers <cmake/precompiled.h> fmt::fmt)
gyre_use_precompiled_header_under(. gyre_headers)
set(CMAKE_UNITY_BUILD OFF)
add_subdirectory(examples)
include(cmake/packaging.cmake)

if(BUILD_TESTING)
  enable_testing()
  gyre_add_subdirectories(tests bench)
endif()
