file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_collector STATIC ${sources})
target_link_libraries(gyre_collector PUBLIC
  gyre_buffer gyre_control gyre_formats gyre_symbols gyre_stacks gyre_listen absl::node_hash_map absl::inlined_vector absl::strings)
