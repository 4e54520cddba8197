#pragma once

#include "profiler/heap/views/snapshot.h"

namespace gyre::heap {

// The objects that `--class` asks for.
struct Selection {
  std::string name;  // of their class, or the pattern if they have several
  std::vector<uint32_t> objects;
  std::string classes = {};  // their names and counts, unless one was named in full
};

// `wanted` is the first of these that fits: a class; the name of some nodes, such as a function's; a pattern
// with
// * or ?, for all the classes that it matches; a class without its namespaces; or a part of one class's name.
// Throws an Error, which lists the candidates, if it is none of them.
Selection select_objects(const Snapshot& snapshot, const std::string& wanted);

}  // namespace gyre::heap
