gyre_add_library(gyre_report gyre_json gyre_platform)

# The flame graph's script, as a string literal.
file(READ flame_graph.js script)
file(CONFIGURE OUTPUT flame_graph.js.inc CONTENT "R\"script(@script@)script\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS flame_graph.js)
target_include_directories(gyre_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
