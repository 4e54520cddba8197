#pragma once

#include <optional>

#include "platform/elf/loaded_image.h"

namespace gyre {

// Returns the address to bind an import to. It may return null for a weak import.
using BindImport = void* (*)(const char* name, bool weak);

// Maps a shared library without the dynamic loader, and binds its imports as `bind` says. Its dependencies
// are not loaded, its constructors do not run, and it has no thread-local data. So it cannot clash with a
// copy that the program loads, and can call nothing that `bind` does not offer.
std::optional<LoadedImage> load_private_library(const char* path, BindImport bind);

}  // namespace gyre
