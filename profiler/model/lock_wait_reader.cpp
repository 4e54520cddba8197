#include "profiler/model/lock_wait_reader.h"

#include <utility>

#include "profiler/model/provenance.h"

namespace gyre::model {

void LockWaitReader::read(const Profile& profile, const Thread& part,
                          absl::FunctionRef<void(const Wait&)> visit) {
  for (const Hold& hold : part.holds) {
    const uint32_t caller =
        hold.stack == kNone ? kNone : profile.stacks[without_system_code(profile, hold.stack)].prefix;
    const bool has_caller =
        caller != kNone &&
        provenance_of(profile, profile.leaf(without_system_code(profile, caller))) > Provenance::kSystem;
    index_.add(hold);
    const Holder holder{hold.holder, hold.holder_tid, place_of(profile, hold.stack),
                        has_caller ? place_of(profile, caller) : ""};
    holders_.push_back(&*distinct_holders_.insert(holder).first);
  }
  Wait wait;
  uint32_t last_stack = kNone;
  part.spans.for_each([&](const Span& span) {
    if (!span.is_wait() || span.intervals == 0) return;
    wait.lock = lock_of(profile, span.stack);
    if (wait.lock.empty()) return;
    if (std::exchange(last_stack, span.stack) != span.stack) wait.place = place_of(profile, span.stack);
    wait.time = {span.time - span.intervals * profile.files.front().interval, span.time};
    wait.holders.clear();
    index_.share(wait.lock, wait.time, [&](uint32_t hold, double milliseconds) {
      wait.holders.emplace_back(hold == kNone ? Holder() : *holders_[hold], milliseconds);
    });
    visit(wait);
  });
}

}  // namespace gyre::model
