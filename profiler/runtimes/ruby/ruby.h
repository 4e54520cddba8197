#pragma once

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes::ruby {

// CRuby, from version 3.1 on.
extern const Language kLanguage;

}  // namespace gyre::runtimes::ruby
