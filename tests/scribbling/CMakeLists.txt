# All that touches a channel's contents is built again under AddressSanitizer.
set(collector ${PROJECT_SOURCE_DIR}/profiler/collector)
file(GLOB parts CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/profiler/buffer/*.cpp ${collector}/history/*.cpp ${collector}/sources/*.cpp
  ${collector}/resolver/*.cpp ${collector}/../formats/gecko/*_writer.cpp
  ${collector}/process_set.cpp)
add_library(sanitized_collector OBJECT ${parts})
target_link_libraries(sanitized_collector PUBLIC gyre_collector)
target_compile_definitions(sanitized_collector PRIVATE GYRE_VERSION="${PROJECT_VERSION}")
target_compile_options(sanitized_collector PUBLIC -fsanitize=address -D_GLIBCXX_ASSERTIONS -O0)
target_link_options(sanitized_collector PUBLIC -fsanitize=address)
target_precompile_headers(sanitized_collector PRIVATE <cmake/precompiled.h>)
set_target_properties(sanitized_collector PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

gyre_add_test(scribbling_test sanitized_collector)
