#pragma once

namespace gyre::agent {

// Points every loaded module that includes <gyre/gyre.h> at this library's entry points.
void bind_api();

}  // namespace gyre::agent
