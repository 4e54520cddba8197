#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "platform/unwind/unwinder.h"
#include "profiler/buffer/label_stack.h"
#include "profiler/buffer/record_ring.h"
#include "profiler/runtimes/interface/runtime.h"

namespace gyre::buffer {

// Whether it may have taken long to walk this stack. Its thread then takes no samples for a while.
inline bool may_be_deep(std::span<const ProfileEntry> stack) {
  return stack.size() > 512 ||
         (!stack.empty() && stack[0] == ProfileEntry(Tag::kGap, Gap::kRuntimeFramesLost));
}

// Turns the frames of a stack walk into entries, and inserts the thread's labels between them by stack
// pointer. A stack of more than kMaxFrames keeps its innermost and outermost frames, with a gap between.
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
    put(ProfileEntry::location(frame.module, frame.address), frame.sp);
  }

  // Adds a frame of any kind. `sp` is the stack pointer of the native frame that it is, or that runs it.
  [[gnu::always_inline]] void put(ProfileEntry entry, uintptr_t sp) {
    // A label records the stack pointer of the function that pushed it. The first frame above that is this
    // function's caller, so the label belongs to the frame that was written last.
    if (sp > label_sp_) [[unlikely]]
      put_labels_of_last_frame(sp);
    if (frames_++ < kMaxFrames) [[likely]] {
      *next_++ = entry;
    } else {
      keep_outer_end(entry);
    }
  }

  // These two come before the first frame, and share the room of labels. This one returns an id for the
  // function that holds in this stack, or nothing if there is no room.
  std::optional<uint32_t> put_function(std::string_view row) {
    const size_t size = dynamic_string_entries(row.size());
    if (label_entries_ + size > kMaxLabelEntries / 2) return std::nullopt;
    label_entries_ += size;
    next_ = put_dynamic_string(next_, Tag::kFunction, row);
    return runtimes::Names::kFirstTemporary + functions_++;
  }
  void put_loss_of_runtime_frames() {
    ++label_entries_;
    *next_++ = {Tag::kGap, Gap::kRuntimeFramesLost};
  }

  // Call before `finish` if the collector is to go on with the walk, and so to place the remaining labels.
  void expect_hand_over() { writes_anchors_ = true; }
  // Tells the collector where the entries that follow belong, if it is to go on with the walk.
  void put_anchor(uintptr_t sp) {
    if (writes_anchors_ && outer_ == nullptr && ++label_entries_ <= kMaxLabelEntries)
      *next_++ = {Tag::kAnchor, sp};
  }

  std::span<const ProfileEntry> finish(bool reached_outermost) {
    if (outer_ != nullptr) std::rotate(outer_, outer_ + outer_next_, next_);
    if (!reached_outermost) *next_++ = {Tag::kGap, Gap::kUnwindingFailed};
    // The remaining labels were pushed by the last frame, or by one that the walk did not reach.
    while (labels_left_ > 0) {
      put_anchor(label_sp_);
      next_ = put_label(next_);
    }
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
    // Labels alone cannot exceed this limit, unless the LabelStack is corrupt.
    const size_t size =
        1 + dynamic_string_entries(label.name.size()) + dynamic_string_entries(label.category.size());
    if ((label_entries_ += size) > kMaxLabelEntries) return out;
    out = put_dynamic_string(out, Tag::kCodeLocation, label.name);
    if (label.line != 0) *out++ = {Tag::kLine, label.line};
    return label.category.empty() ? out : put_dynamic_string(out, Tag::kCategory, label.category);
  }

  // Inserts the labels that the last frame has pushed before that frame's entry. They are the ones below
  // `caller_sp`.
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

  // Past kMaxFrames, the entries after the gap are a circular buffer, which keeps the outermost frames.
  void keep_outer_end(ProfileEntry entry) {
    if (outer_ == nullptr) {
      ProfileEntry* gap = next_ - kOuterFrames;
      while (!gap->is_frame()) ++gap;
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
  uint32_t functions_ = 0;
  ProfileEntry* outer_ = nullptr;
  size_t outer_next_ = 0;
  bool writes_anchors_ = false;
};

}  // namespace gyre::buffer
