#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string>

#include "platform/signal_safe/clock.h"

// What keeps the naming of waits from growing with the program.
namespace gyre::collector {

// A program can wait for endless different things, such as temporary files, and each name is a frame. So only
// the first few of a group keep their own names.
class BoundedNames {
 public:
  // Returns `name`, or past the limits `group`, or at last `kind`.
  std::string admit(std::string name, const std::string& group, std::string_view kind) {
    if (names_.contains(name)) return name;
    const auto known = sizes_.find(group);
    if (known != sizes_.end() && known->second == kMostInGroup) return group;
    if (names_.size() == kMostNames) return known == sizes_.end() ? std::string(kind) : group;
    ++sizes_[group];
    names_.insert(name);
    return name;
  }

 private:
  static constexpr size_t kMostInGroup = 16;
  static constexpr size_t kMostNames = 512;

  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<std::string, size_t> sizes_;
};

// Holds a kind of slow search to a fiftieth of a core, with room for a burst.
class SearchBudget {
 public:
  // Runs `search` unless the budget is spent.
  template <class Search>
  bool spend(Search search) {
    const int64_t now = clock::now();
    if (paid_until_ > now + clock::kSecond) return false;
    const int64_t before = clock::thread_cpu_time();
    search();
    paid_until_ = std::max(paid_until_, now) + 50 * (clock::thread_cpu_time() - before);
    return true;
  }

 private:
  int64_t paid_until_ = 0;
};

}  // namespace gyre::collector
