#pragma once

// LD_PRELOAD may name two installations of this library. One copy records, and the other's wrappers only
// forward their calls.
namespace gyre::agent {

// If another copy is to do the recording, returns its gyre_get_api, and otherwise null. That is a copy which
// has already joined a recording, or else the first in the loader's order, whose wrappers the program calls.
// Call this before joining.
void* find_copy_in_charge();

}  // namespace gyre::agent
