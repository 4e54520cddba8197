file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_runtimes STATIC ${sources})
target_link_libraries(gyre_runtimes PUBLIC gyre_signal_safe)
gyre_make_signal_safe(gyre_runtimes)
