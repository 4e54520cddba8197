# The libraries that gyre itself needs. Those of the tests are found in tests/ and bench/.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(fmt REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(capstone REQUIRED IMPORTED_TARGET capstone)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/writer.h REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
# Headers only: libunwind is loaded at run time, where it cannot take over the program's exceptions.
find_path(LIBUNWIND_INCLUDE_DIR libunwind-x86_64.h REQUIRED)
