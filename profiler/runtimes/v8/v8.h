#pragma once

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes::v8 {

// V8, where it exports its v8dbg_ symbols and does not compress pointers, as in Node.js from version 20 on.
extern const Language kLanguage;

}  // namespace gyre::runtimes::v8
