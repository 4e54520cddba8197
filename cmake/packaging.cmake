# What is installed beside the command, the library and the header, and the packages that hold it all.
# No installed file names the prefix, so it can be moved.

include(cmake/header_only.cmake)
set_target_properties(gyre_header PROPERTIES EXPORT_NAME gyre)
install(TARGETS gyre_header EXPORT gyre)
install(EXPORT gyre NAMESPACE gyre:: FILE gyre-config.cmake DESTINATION share/cmake/gyre)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(gyre-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/gyre-config-version.cmake DESTINATION share/cmake/gyre)

configure_file(cmake/gyre.pc.in gyre.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/gyre.pc DESTINATION share/pkgconfig)

install(FILES README.md DESTINATION share/doc/gyre OPTIONAL)
install(DIRECTORY docs DESTINATION share/doc/gyre)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The gyre project")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_FILE_NAME gyre-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_permissions.cmake)
set(CPACK_VERBATIM_VARIABLES ON)

# The prefix is /usr, where the loader finds a bare LD_PRELOAD=libgyre.so even without its cache.
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Preload one library, or attach to a running process, and get one file
with names and lines in it for Firefox Profiler.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libc6-dbg, debuginfod, xdg-utils")
include(CPack)
