gyre_add_library(gyre_json gyre_platform absl::flat_hash_map absl::strings)
