# The code under test is compiled as for ThreadSanitizer, but hooks.cpp takes the place of its runtime. No
# library of the product is linked, since it would bring copies of the same inline functions without the hooks.
add_library(ordering_scenarios OBJECT litmus.cpp scenarios.cpp
  ${PROJECT_SOURCE_DIR}/profiler/buffer/marker_store.cpp ${PROJECT_SOURCE_DIR}/profiler/buffer/module_table.cpp)
# -O1 inlines the members of std::atomic and keeps their calls apart, so that each has a source line of its own.
# addr2line loses some inlined calls in Clang's DWARF 5.
target_compile_options(ordering_scenarios PRIVATE -fsanitize=thread -O1 -gdwarf-4 -g1 -fno-builtin-memcpy
  -U_FORTIFY_SOURCE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)

add_library(ordering_explorer OBJECT explorer.cpp hooks.cpp weak_memory.cpp)
target_compile_options(ordering_explorer PRIVATE -O2)

add_executable(ordering_test ordering_test.cpp)
target_compile_options(ordering_test PRIVATE -O0)
target_compile_definitions(ordering_test PRIVATE GYRE_ROOT="${PROJECT_SOURCE_DIR}/")
target_link_libraries(ordering_test PRIVATE ordering_scenarios ordering_explorer GTest::gtest_main)
# At a fixed address, a return address is what addr2line takes.
target_link_options(ordering_test PRIVATE -no-pie LINKER:--wrap=memcpy)
gtest_discover_tests(ordering_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
  PROPERTIES TIMEOUT 180)
