#pragma once

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes::python {

// CPython, from version 3.9 on.
extern const Language kLanguage;

}  // namespace gyre::runtimes::python
