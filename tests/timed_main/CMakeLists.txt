gyre_add_library(gyre_timed_main gyre_test_support GTest::gtest)
target_compile_options(gyre_timed_main PRIVATE -O0)
