#pragma once

#include <gnu/libc-version.h>
#include <link.h>

#include "platform/elf/loaded_image.h"
#include "platform/unwind/loaded_modules.h"

namespace gyre::agent {

inline ModulePlace own_module() { return loaded_modules::find(_DYNAMIC); }
inline ModulePlace libc_module() { return loaded_modules::find(gnu_get_libc_version()); }

// Calls `visit(image)` for each module after this library, up to and including libc, until it returns true.
// This library must precede libc. These modules were loaded at start-up and cannot be unloaded, so walking
// their list needs no lock. It avoids dl_iterate_phdr, which sanitizers replace with a version that
// allocates.
template <class Visit>
void visit_modules_up_to_libc(Visit visit) {
  const link_map* libc = libc_module().record;
  for (const link_map* module = own_module().record; module != nullptr && module != libc;) {
    module = module->l_next;
    const uintptr_t header = module != nullptr ? loaded_modules::find(module->l_ld).start : 0;
    if (header != 0 && visit(LoadedImage(header))) return;
  }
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
