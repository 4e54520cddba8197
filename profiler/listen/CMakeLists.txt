gyre_add_library(gyre_listen gyre_platform PkgConfig::httplib)
