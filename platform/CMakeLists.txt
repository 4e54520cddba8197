gyre_add_library(gyre_platform fmt::fmt ZLIB::ZLIB Threads::Threads)
