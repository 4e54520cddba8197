#pragma once

#include "platform/unwind/module_list.h"

// Finds this process's modules by address, with no lock: by _dl_find_object, or by a ModuleList where glibc
// lacks that.
namespace gyre::loaded_modules {

// These three are signal-safe. The record of a module that another thread may unload must not be read.
ModulePlace find(uintptr_t address);
// Whether the record that `find` gives for `address` may be read, given that code there is running.
bool is_current(uintptr_t address);
// Call this when an address on a stack is in no module. Returns whether `find` is worth calling again.
bool catch_up();

inline ModulePlace find(const void* address) { return find(reinterpret_cast<uintptr_t>(address)); }

// These keep the ModuleList up to date. A signal handler must not call them.
void note_new_library(uintptr_t address);
void begin_unload();
void end_unload();

}  // namespace gyre::loaded_modules
