gyre_add_library(gyre_stacks gyre_symbols absl::node_hash_map)
