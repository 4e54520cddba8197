find_package(GTest REQUIRED)
include(GoogleTest)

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

gyre_add_subdirectories(*)
