gyre_add_library(gyre_listen gyre_platform absl::strings)
target_include_directories(gyre_listen SYSTEM PRIVATE ${BEAST_INCLUDE_DIR})
# Boost.Beast is slow to optimise, and parses a few lines for each request.
set_source_files_properties(http_exchange.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
