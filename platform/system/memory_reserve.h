#pragma once

#include <cstddef>

// Address space that this process holds back, so that the first allocation that fails need not fail: `new`
// gives the reserve up and tries again. That leaves room to shed load in good order, which matters because
// neither Abseil's tables nor the C libraries recover from a failure. Any thread may call these.
namespace gyre::memory_reserve {

// Holds `bytes` back, unless a reserve is held already. Its pages are never touched.
void hold(size_t bytes);
// Frees the reserve. False if none was held.
bool give_up();
bool is_held();

// Whether any allocation has failed so far, even after the reserve was given up.
bool has_failed();
// Records a failed allocation that did not come through `new`.
void note_failure();

}  // namespace gyre::memory_reserve
