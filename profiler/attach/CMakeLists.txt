gyre_add_library(gyre_attach gyre_platform gyre_buffer gyre_symbols gyre_stacks)
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
target_sources(gyre_attach PRIVATE ${sources})
