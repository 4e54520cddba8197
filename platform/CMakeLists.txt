add_subdirectory(signal_safe)
gyre_add_library(gyre_platform gyre_signal_safe fmt::fmt ZLIB::ZLIB Threads::Threads)
