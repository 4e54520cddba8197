#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "profiler/model/wait_kind.h"

namespace gyre::collector {

class Module;
using model::WaitKind;

// A module, and an offset in it.
using ModuleAddress = std::pair<std::shared_ptr<Module>, uint64_t>;

// What a thread waits for: a lock, a file, a child. Like a stack it holds addresses, which get their names
// when a file is written. Its name is then the symbol at `variable`, or else made from `origin` or `site`, or
// else `name`.
struct WaitSubject {
  bool operator==(const WaitSubject&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const WaitSubject& subject) {
    return Hash::combine(std::move(hash), subject.kind, subject.name, subject.variable, subject.origin,
                         subject.site);
  }

  WaitKind kind = WaitKind::kOther;
  std::string name = {};  // empty if there is nothing to say beyond the kind
  ModuleAddress variable = {};
  std::vector<ModuleAddress> origin = {};  // innermost first: where a lock was first waited for, or allocated
  bool is_allocation_site = false;
  // Only for a bare futex, which is one that is not glibc's: the waiter's stack. The names in that tell
  // whether it is a lock or a condition, and `kind` holds only if they do not.
  std::vector<ModuleAddress> site = {};
  bool is_idle = false;     // for a bare futex: if it is a condition
  bool is_in_span = false;  // only for a bare futex
};

}  // namespace gyre::collector
