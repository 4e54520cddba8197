#pragma once

namespace gyre::agent {

// Points every loaded module that includes <gyre/gyre.h> at this library's entry points.
void bind_api();

// Makes gyre_get_api answer as `get_api` does, which is another copy of this library's.
void leave_api_to(void* get_api);

}  // namespace gyre::agent
