#pragma once

// The versions of glibc's symbols that libgyre.so defines too. symbol_versions.map declares them to the
// linker.
#define GYRE_FIRST_GLIBC_VERSION "GLIBC_2.2.5"
#define GYRE_SPAWN_GLIBC_VERSION "GLIBC_2.15"
#define GYRE_OLD_SPAWN_GLIBC_VERSION GYRE_FIRST_GLIBC_VERSION
#define GYRE_TIMER_GLIBC_VERSION "GLIBC_2.34"
#define GYRE_LIBRT_TIMER_GLIBC_VERSION "GLIBC_2.3.3"
