#pragma once

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes::php {

// PHP 8, unless it is built thread-safe.
extern const Language kLanguage;

}  // namespace gyre::runtimes::php
