gyre_add_library(gyre_heap gyre_json gyre_stacks gyre_symbols gyre_platform absl::flat_hash_map absl::hash)
file(GLOB parts CONFIGURE_DEPENDS formats/*.cpp native/*.cpp views/*.cpp)
target_sources(gyre_heap PRIVATE ${parts})
