file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_report STATIC ${sources})
target_link_libraries(gyre_report PUBLIC gyre_formats)
target_include_directories(gyre_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# embed(NAME FILE...): "embedded/NAME.inc" is a string literal of the files, one after the other. JavaScript modules
# become one script by losing their `import` and `export`, so list each after those that it imports.
function(embed name)
  set(text "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} part)
    string(APPEND text "${part}")
  endforeach()
  string(REGEX REPLACE "\nimport [^;]*;" "" text "${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
endfunction()

embed(svg.css output/flame_graph.css)
embed(svg.js output/flame_graph.js output/flame_graph_svg.js)
embed(page.html html/browser/page.html)
embed(page.css output/flame_graph.css html/browser/page.css html/browser/controls.css html/browser/timeline.css
  html/browser/tables.css)
set(modules elements format profile weights call_tree flame_panel track_chart timeline table selection_tables
  recording_tables source_panel main)
list(TRANSFORM modules REPLACE ".+" "html/browser/\\0.js")
embed(page.js output/flame_graph.js ${modules})
