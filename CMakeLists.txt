cmake_minimum_required(VERSION 3.22)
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
option(GYRE_WERROR "Treat warnings as errors" OFF)
add_compile_options(-Wall -Wextra $<$<BOOL:${GYRE_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/profiler/include)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(platform)
gyre_add_subdirectories(json profiler/* examples)

if(BUILD_TESTING)
  enable_testing()
  gyre_add_subdirectories(tests bench)
endif()
