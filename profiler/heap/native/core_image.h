#pragma once

#include "profiler/heap/native/process_image.h"

namespace gyre::heap {

// Fills `image` from a core file, and from the program and the libraries that it names, which are looked for
// below `root`. Throws an Error if one of those is missing, or is not the one that the process had.
void read_core(const std::string& path, const std::string& root, ProcessImage& image);

}  // namespace gyre::heap
