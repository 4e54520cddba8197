#pragma once

#include <algorithm>
#include <span>

#include "platform/unwind/unwinder.h"
#include "profiler/buffer/label_stack.h"
#include "profiler/buffer/record_ring.h"

namespace gyre::buffer {

// Turns a walk's frames into entries, with the thread's labels in their places among them.
// A stack of more than kMaxFrames keeps both its ends, with a gap between.
class StackEncoder {
 public:
  static constexpr size_t kMaxFrames = 3072;
  static constexpr size_t kMaxLabelEntries = 5 * LabelStack::kMaxDepth + LabelStack::kTextBytes / kChunkBytes;
  static constexpr size_t kMaxEntries = kMaxFrames + kMaxLabelEntries + 2;
  static_assert(kMaxEntries + 8 <= RecordRing::kMaxBody);

  // `out` has room for kMaxEntries. `labels` may be null.
  StackEncoder(ProfileEntry* out, const LabelStack* labels) : start_(out), next_(out), labels_(labels) {
    if (labels != nullptr) set_labels_left(labels->size());
  }

  [[gnu::always_inline]] void operator()(const StackFrame& frame) {
    // A label lies between the frame that pushed it and the first one below that frame's stack pointer.
    if (frame.sp > label_sp_) [[unlikely]]
      put_labels_of_last_frame(frame.sp);
    const ProfileEntry entry = ProfileEntry::location(frame.module, frame.address);
    if (frames_++ < kMaxFrames) [[likely]] {
      *next_++ = entry;
    } else {
      keep_outer_end(entry);
    }
  }

  std::span<const ProfileEntry> finish(bool reached_outermost) {
    if (outer_ != nullptr) std::rotate(outer_, outer_ + outer_next_, next_);
    if (!reached_outermost) *next_++ = {Tag::kGap, Gap::kUnwindingFailed};
    // What is left was pushed by the last frame, or by one that the walk did not reach.
    while (labels_left_ > 0) next_ = put_label(next_);
    return {start_, next_};
  }

 private:
  static constexpr size_t kOuterFrames = kMaxFrames / 2;

  void set_labels_left(uint32_t count) {
    labels_left_ = count;
    label_sp_ = count == 0 ? UINTPTR_MAX : (*labels_)[count - 1].anchor;
  }

  ProfileEntry* put_label(ProfileEntry* out) {
    const LabelStack::Label label = (*labels_)[labels_left_ - 1];
    set_labels_left(labels_left_ - 1);
    // Only a copy read from another process can be damaged enough to need this.
    const size_t size =
        1 + dynamic_string_entries(label.name.size()) + dynamic_string_entries(label.category.size());
    if ((label_entries_ += size) > kMaxLabelEntries) return out;
    out = put_dynamic_string(out, Tag::kCodeLocation, label.name);
    if (label.line != 0) *out++ = {Tag::kLine, label.line};
    return label.category.empty() ? out : put_dynamic_string(out, Tag::kCategory, label.category);
  }

  // The frame written last ends at `caller_sp`. Its labels go before it.
  void put_labels_of_last_frame(uintptr_t caller_sp) {
    if (frames_ == 0) return;
    if (outer_ != nullptr) {
      while (label_sp_ < caller_sp) set_labels_left(labels_left_ - 1);
      return;
    }
    const ProfileEntry pusher = *--next_;
    while (label_sp_ < caller_sp) next_ = put_label(next_);
    *next_++ = pusher;
  }

  // Past the limit, the outer frames go round in a window after the gap.
  void keep_outer_end(ProfileEntry entry) {
    if (outer_ == nullptr) {
      ProfileEntry* gap = next_ - kOuterFrames;
      while (gap->tag() != Tag::kLocation && gap->tag() != Tag::kLooseLocation) ++gap;
      *gap = {Tag::kGap, Gap::kFramesCut};
      outer_ = gap + 1;
      *next_++ = entry;
      return;
    }
    outer_[outer_next_] = entry;
    if (outer_ + ++outer_next_ == next_) outer_next_ = 0;
  }

  ProfileEntry* start_;
  ProfileEntry* next_;
  const LabelStack* labels_;
  uint32_t labels_left_ = 0;
  uintptr_t label_sp_ = UINTPTR_MAX;
  size_t label_entries_ = 0;
  size_t frames_ = 0;
  ProfileEntry* outer_ = nullptr;
  size_t outer_next_ = 0;
};

}  // namespace gyre::buffer
