gyre_add_library(gyre_test_support gyre_platform)
target_compile_options(gyre_test_support PRIVATE -O1)
set_source_files_properties(paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "GYRE_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";GYRE_BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")
