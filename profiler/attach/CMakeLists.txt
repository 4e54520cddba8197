gyre_add_library(gyre_attach gyre_platform gyre_buffer gyre_symbols)
target_sources(gyre_attach PRIVATE ${PROJECT_SOURCE_DIR}/platform/x86_64/call_stub.S)
