# What may run in the profiled process, even in a signal handler. The collector uses it as well.
file(GLOB sources CONFIGURE_DEPENDS elf/*.cpp signal_safe/*.cpp unwind/*.cpp)
add_library(gyre_signal_safe STATIC ${sources})
gyre_make_signal_safe(gyre_signal_safe)

# Each CPU has a folder in cpu/, with the same headers. A link in the build tree makes "platform/cpu/NAME.h"
# mean the header of the CPU that is being built for.
set(cpu ${CMAKE_CURRENT_SOURCE_DIR}/cpu/${CMAKE_SYSTEM_PROCESSOR})
add_subdirectory(${cpu})
file(MAKE_DIRECTORY ${GYRE_INCLUDE_DIR}/platform)
file(CREATE_LINK ${cpu} ${GYRE_INCLUDE_DIR}/platform/cpu SYMBOLIC)

gyre_add_library(gyre_platform gyre_signal_safe fmt::fmt ZLIB::ZLIB Threads::Threads)
file(GLOB sources CONFIGURE_DEPENDS io/*.cpp process/*.cpp system/*.cpp trace/*.cpp)
target_sources(gyre_platform PRIVATE ${sources})
