#pragma once

#include <set>

#include "profiler/model/waits.h"

namespace gyre::model {

// Goes through the parts of one thread of a Stream, and tells of each wait for a lock who held that. A
// stream's stacks do not outlive their part, so holders are kept by name.
class LockWaitReader {
 public:
  struct Holder {
    std::string_view thread;
    int32_t tid = 0;  // 0 if the holder is not known
    std::string_view place;
    std::string_view caller;  // of `place`

    auto operator<=>(const Holder&) const = default;
  };
  struct Wait {
    std::string_view lock;
    std::string_view place;
    TimeRange time;
    std::vector<std::pair<Holder, double>> holders;  // with milliseconds; one may come several times
  };

  void read(const Profile& profile, const Thread& part, absl::FunctionRef<void(const Wait&)> visit);

 private:
  HoldIndex index_;
  std::set<Holder> distinct_holders_;
  std::vector<const Holder*> holders_;  // by hold
};

}  // namespace gyre::model
