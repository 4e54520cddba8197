gyre_add_library(gyre_model gyre_platform absl::flat_hash_map absl::flat_hash_set)
