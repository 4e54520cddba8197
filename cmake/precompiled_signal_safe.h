// As precompiled.h, for the code that runs in the profiled process, which has other flags.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
