# What may run in the profiled process, in a signal handler too. The collector uses it as well.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(APPEND sources ../x86_64/instructions.cpp ../x86_64/libunwind.cpp ../x86_64/unwind_rule.cpp ../x86_64/stack_switch.S)
add_library(gyre_signal_safe STATIC ${sources})
gyre_make_signal_safe(gyre_signal_safe)

find_library(LIBUNWIND_LIBRARY unwind-x86_64 REQUIRED)
cmake_path(GET LIBUNWIND_LIBRARY PARENT_PATH libunwind_directory)
target_compile_definitions(gyre_signal_safe PRIVATE GYRE_LIBUNWIND_DIRECTORY="${libunwind_directory}")
