gyre_add_library(gyre_listen gyre_report gyre_platform PkgConfig::httplib)
