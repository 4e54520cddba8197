#pragma once

#include <cstdint>
#include <string_view>

namespace gyre::model {

// What kind of thing a blocked thread waits for.
enum class WaitKind : uint8_t {
  kOther,
  kLock,
  kInputOutput,
  kSleep,
  kCondition,  // a condition variable, a semaphore, a barrier or a channel
  kJoin,
  kChild,
  kPageFault,
  kIdle,        // for work. Only a wait's subject has this kind, and its leaf keeps that of the call.
  kGlobalLock,  // of a language's runtime
};

// The `detail` of a wait's category, in the order of WaitKind.
constexpr std::string_view kWaitNames[] = {"",     "Lock",  "I/O",        "Sleep", "Condition",
                                           "Join", "Child", "Page fault", "Idle",  "GIL"};

constexpr std::string_view name_of(WaitKind kind) { return kWaitNames[static_cast<size_t>(kind)]; }

}  // namespace gyre::model
