#pragma once

#include <optional>

#include "platform/signal_safe/loaded_image.h"

namespace gyre {

// Gives the address to use for an import. A weak one may be given null.
using BindImport = void* (*)(const char* name, bool weak);

// Maps a shared library that the dynamic loader never hears of, and binds its imports as `bind` says.
// Neither its dependencies nor its constructors are loaded or run, and it has no thread-local data.
// So it cannot clash with a copy that the program loads, and can do nothing that `bind` does not offer.
std::optional<LoadedImage> load_private_library(const char* path, BindImport bind);

}  // namespace gyre
