find_package(GTest REQUIRED)
include(GoogleTest)

# The flags with which distributions guard calls and returns. On aarch64 they sign return addresses.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(GYRE_HARDENING -mbranch-protection=standard)
else()
  set(GYRE_HARDENING -fcf-protection)
endif()

gyre_add_precompiled_header(gyre_test_headers <tests/precompiled.h> fmt::fmt GTest::gmock)
target_compile_options(gyre_test_headers PRIVATE -O0)

# gyre_add_test(NAME LIBRARY...): one GoogleTest program of the sources in the current directory.
# ctest runs each of its tests as a process of its own. A test that runs the command, the library or a
# workload names their targets with add_dependencies.
function(gyre_add_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  # GoogleTest's templates take several times as long to optimise as to compile.
  target_compile_options(${name} PRIVATE -O0)
  gyre_use_precompiled_header(${name} gyre_test_headers)
  target_link_libraries(${name} PRIVATE ${ARGN} gyre_test_support GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 180)
endfunction()

# NDEBUG_SANITIZER keeps Abseil's tables as its library, which is not sanitized, expects them.
set(GYRE_SANITIZE -fsanitize=address -DNDEBUG_SANITIZER -D_GLIBCXX_ASSERTIONS -O0 -UNDEBUG)
gyre_add_precompiled_header(gyre_sanitized_headers <cmake/precompiled.h> fmt::fmt)
target_compile_options(gyre_sanitized_headers PRIVATE ${GYRE_SANITIZE})

# gyre_sanitize(TEST LIBRARY...): TEST runs under AddressSanitizer, with copies of the libraries that are built for it.
function(gyre_sanitize test)
  foreach(library IN LISTS ARGN)
    set(copy ${library}_sanitized)
    if(NOT TARGET ${copy})
      get_target_property(sources ${library} SOURCES)
      get_target_property(is_batched ${library} UNITY_BUILD)
      add_library(${copy} OBJECT ${sources})
      target_include_directories(${copy} PRIVATE $<TARGET_PROPERTY:${library},INCLUDE_DIRECTORIES>)
      target_compile_definitions(${copy} PRIVATE $<TARGET_PROPERTY:${library},COMPILE_DEFINITIONS>)
      target_compile_options(${copy} PRIVATE ${GYRE_SANITIZE})
      set_target_properties(${copy} PROPERTIES
        UNITY_BUILD ${is_batched} UNITY_BUILD_BATCH_SIZE 20 EXPORT_COMPILE_COMMANDS OFF)
      gyre_use_precompiled_header(${copy} gyre_sanitized_headers)
    endif()
    target_link_libraries(${test} PRIVATE ${copy} ${library})
  endforeach()
  target_compile_options(${test} PRIVATE ${GYRE_SANITIZE})
  target_sources(${test} PRIVATE ${PROJECT_SOURCE_DIR}/tests/sanitizer_options.cpp)
  target_link_options(${test} PRIVATE -fsanitize=address)
endfunction()

gyre_add_subdirectories(*)
