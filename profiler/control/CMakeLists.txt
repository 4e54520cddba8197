gyre_add_library(gyre_control gyre_platform gyre_buffer absl::strings)
