gyre_add_library(gyre_heap gyre_json gyre_stacks gyre_symbols gyre_platform absl::flat_hash_map absl::hash absl::strings)
file(GLOB parts CONFIGURE_DEPENDS */*.cpp)
target_sources(gyre_heap PRIVATE ${parts})
