#pragma once

#include <link.h>

#include "platform/elf/loaded_image.h"

namespace gyre::agent {

// Calls `visit(image)` in the order in which the loader searches the modules, until it returns true. It holds
// the loader's lock on their list, so no two threads are in here at once, and no signal handler may be.
template <class Visit>
void visit_modules(Visit visit) {
  const auto on_module = [](dl_phdr_info* info, size_t, void* visitor) -> int {
    return (*static_cast<Visit*>(visitor))(LoadedImage(info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}));
  };
  dl_iterate_phdr(on_module, &visit);
}

}  // namespace gyre::agent
