// What every test includes, which the build compiles once.
#pragma once

#include <gmock/gmock.h>

#include "cmake/precompiled.h"
