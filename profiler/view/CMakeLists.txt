gyre_add_library(gyre_view gyre_json gyre_symbols PkgConfig::httplib)
