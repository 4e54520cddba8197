file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_report STATIC ${sources})
target_link_libraries(gyre_report PUBLIC gyre_formats)

# The flame graph's script, as a string literal.
file(READ output/flame_graph.js script)
file(CONFIGURE OUTPUT flame_graph.js.inc CONTENT "R\"script(@script@)script\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS output/flame_graph.js)
target_include_directories(gyre_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
