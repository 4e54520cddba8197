# The libraries that gyre itself needs. Those of the tests are found in tests/ and bench/.
#
# To add one, find it here as an imported target, and list its Debian package in scripts/common.sh. It is then
# linked into the command (self_contained.cmake), and its licence joins the notices (notices.cmake).
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(decompressors REQUIRED IMPORTED_TARGET libdeflate liblzma libzstd)
pkg_check_modules(capstone REQUIRED IMPORTED_TARGET capstone)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)
# Its own flags ask for an older X/Open than C++ does, only to get the wide characters.
set_target_properties(PkgConfig::ncurses PROPERTIES INTERFACE_COMPILE_OPTIONS -DNCURSES_WIDECHAR=1)
find_library(IBERTY_LIBRARY iberty REQUIRED)

# gyre_find_headers(VARIABLE HEADER): a library that is compiled from its headers, which the linker cannot report.
function(gyre_find_headers variable header)
  find_path(${variable} ${header} REQUIRED)
  set_property(GLOBAL APPEND PROPERTY GYRE_COMPILED_HEADERS ${${variable}}/${header})
endfunction()
gyre_find_headers(BEAST_INCLUDE_DIR boost/beast/http/parser.hpp)
gyre_find_headers(CLI11_INCLUDE_DIR CLI/CLI.hpp)
gyre_find_headers(FMT_INCLUDE_DIR fmt/format.h)
gyre_find_headers(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
gyre_find_headers(RAPIDJSON_INCLUDE_DIR rapidjson/writer.h)
