#pragma once

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes::hotspot {

// HotSpot, the JVM of OpenJDK, from version 17 on.
extern const Language kLanguage;

}  // namespace gyre::runtimes::hotspot
