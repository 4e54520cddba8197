file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(gyre_formats STATIC ${sources})
target_link_libraries(gyre_formats PUBLIC gyre_model gyre_json gyre_symbols)
target_compile_definitions(gyre_formats PRIVATE GYRE_VERSION="${PROJECT_VERSION}")
