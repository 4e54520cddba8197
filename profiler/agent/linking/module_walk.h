#pragma once

#include <dlfcn.h>
#include <link.h>

#include "platform/elf/loaded_image.h"

namespace gyre::agent {

// The loader's record of the module that contains `address`. It is all zeros if there is none, or the loader
// has not relocated it yet. This takes no lock.
inline dl_find_object object_at(const void* address) {
  dl_find_object object;
  return _dl_find_object(const_cast<void*>(address), &object) == 0 ? object : dl_find_object{};
}

// Calls `visit(image)` for each module in the loader's search order, until it returns true. It holds the
// loader's lock on the list of modules, so only one thread is in here at a time, and a signal handler must
// not call it.
template <class Visit>
void visit_modules(Visit visit) {
  const auto on_module = [](dl_phdr_info* info, size_t, void* visitor) -> int {
    return (*static_cast<Visit*>(visitor))(LoadedImage(info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}));
  };
  dl_iterate_phdr(on_module, &visit);
}

}  // namespace gyre::agent
