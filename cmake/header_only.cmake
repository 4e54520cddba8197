# All that a project gets when it takes gyre in by FetchContent or add_subdirectory. The API is a header
# with nothing to link, so that project needs neither gyre's dependencies nor a C++ compiler.
add_library(gyre_header INTERFACE)
add_library(gyre::gyre ALIAS gyre_header)
target_include_directories(gyre_header SYSTEM INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/profiler/include> $<INSTALL_INTERFACE:include>)
