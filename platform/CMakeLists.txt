# What may run in the profiled process, even in a signal handler. The collector uses it as well.
file(GLOB sources CONFIGURE_DEPENDS elf/*.cpp signal_safe/*.cpp unwind/*.cpp)
add_library(gyre_signal_safe STATIC ${sources})
gyre_make_signal_safe(gyre_signal_safe)

gyre_add_library(gyre_platform gyre_signal_safe fmt::fmt ZLIB::ZLIB Threads::Threads)
file(GLOB sources CONFIGURE_DEPENDS io/*.cpp process/*.cpp system/*.cpp trace/*.cpp)
target_sources(gyre_platform PRIVATE ${sources})

add_subdirectory(cpu)
