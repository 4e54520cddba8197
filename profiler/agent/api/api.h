#pragma once

namespace gyre::agent {

// Points every loaded module that includes <gyre/gyre.h> at this library's entry points.
void bind_api();

// Makes gyre_get_api return the entry points of another copy of this library. `get_api` is that copy's
// gyre_get_api.
void leave_api_to(void* get_api);

}  // namespace gyre::agent
