gyre_add_library(gyre_top gyre_control gyre_report PkgConfig::ncurses)
