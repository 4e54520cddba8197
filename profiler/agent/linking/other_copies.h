#pragma once

// LD_PRELOAD may name two installations of this library. One records, and the other's wrappers only forward.
namespace gyre::agent {

// The gyre_get_api of the copy that this one leaves the process to, or null. That is a copy which has already
// joined a recording, or else the first, whose wrappers the program calls. Ask before joining.
void* find_copy_in_charge();

}  // namespace gyre::agent
