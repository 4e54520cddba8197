#include "profiler/collector/sources/stack_decoder.h"

#include "profiler/buffer/stack_encoder.h"
#include "profiler/collector/sources/script_frames.h"

namespace gyre::collector {
namespace {

using buffer::ProfileEntry;
using buffer::Tag;

uint32_t take_string(Segment& segment, const ProfileEntry*& next, const ProfileEntry* end) {
  char text[buffer::kMaxDynamicString];
  return segment.intern(buffer::take_dynamic_string(next, end, text));
}

Frame take_label(Segment& segment, const ProfileEntry*& next, const ProfileEntry* end) {
  const uint32_t name = take_string(segment, next, end);
  const auto line = static_cast<uint32_t>(next != end && next->tag() == Tag::kLine ? next++->payload() : 0);
  const uint32_t category =
      next != end && next->tag() == Tag::kCategory ? take_string(segment, next, end) : segment.intern("");
  return {Frame::kLabel, name, uint64_t{category} << 32 | line};
}

}  // namespace

void StackDecoder::decode_frames(Segment& segment, LiveProcess& process, Entries stack,
                                 FindModule find_module, const buffer::FunctionTable& functions) {
  frames_.clear();
  ScriptDecoder scripts(functions);
  uint16_t last_id = 0;
  const PlacedModule* placed = nullptr;
  uint32_t owner = 0;
  const ProfileEntry* const end = stack.data() + stack.size();
  for (const ProfileEntry* next = stack.data(); next != end;) {
    if (next->tag() == Tag::kCodeLocation) {
      frames_.push_back(take_label(segment, next, end));
      continue;
    }
    if (next->tag() == Tag::kFunction) {
      scripts.take_function(next, end);
      continue;
    }
    const ProfileEntry entry = *next++;
    if (entry.tag() == Tag::kScriptFrame) {
      frames_.push_back(scripts.frame(segment, entry));
    } else if (entry == ProfileEntry(Tag::kGap, buffer::Gap::kRuntimeFramesLost)) {
      frames_.push_back({Frame::kRuntimeFramesLost});
    } else if (entry.tag() == Tag::kLooseLocation) {
      process.generated_code();
      frames_.push_back({Frame::kLoose, 0, entry.payload()});
    } else if (entry.tag() == Tag::kGap) {
      frames_.push_back({entry == ProfileEntry(Tag::kGap, buffer::Gap::kFramesCut)
                             ? Frame::kFramesCut
                             : Frame::kUnwindingFailed});
    } else if (entry.tag() == Tag::kLocation) {
      if (std::exchange(last_id, entry.module()) != entry.module()) {
        placed = find_module(last_id);
        if (placed != nullptr) owner = segment.modules.intern(placed->module);
      }
      // gyre's wrappers are not part of the program's stacks, but time spent in gyre itself shows.
      if (placed != nullptr && (!placed->is_gyre || frames_.empty()))
        frames_.push_back({Frame::kNative, owner, entry.offset_from(placed->start)});
    }
  }
}

// A label records the stack pointer of the function that pushed it. The first frame above that is this
// function's caller, so the label goes just before the frame that precedes it.
void StackDecoder::add_walked_frames(Segment& segment, LiveProcess& process, const WalkedStack& stack) {
  std::span<const Label> labels = stack.labels;
  std::span<const ScriptFrame> scripts = stack.scripts;
  const auto add_anchored_below = [&](uintptr_t sp) {
    while (true) {
      const uintptr_t label_sp = labels.empty() ? UINTPTR_MAX : labels.front().sp;
      if (!scripts.empty() && scripts.front().sp < std::min(sp, label_sp)) {
        frames_.push_back(script_frame(segment, scripts.front().function, scripts.front().line));
        scripts = scripts.subspan(1);
      } else if (label_sp < sp) {
        const Label& label = labels.front();
        frames_.push_back({Frame::kLabel, segment.intern(label.name),
                           uint64_t{segment.intern(label.category)} << 32 | label.line});
        labels = labels.subspan(1);
      } else {
        return;
      }
    }
  };
  const PlacedModule* last_module = nullptr;
  uint32_t owner = 0;
  const size_t count = stack.frames.size();
  for (size_t index = 0; index < count; ++index) {
    // A stack that is too deep keeps its innermost and outermost frames.
    if (constexpr size_t kKept = buffer::StackEncoder::kMaxFrames / 2; index == kKept && count > 2 * kKept) {
      const size_t kept = frames_.size();
      index = count - kKept;
      add_anchored_below(stack.frames[index].sp);
      frames_.resize(kept, {Frame::kFramesCut});
      frames_.push_back({Frame::kFramesCut});
    }
    if (index + 1 < count) add_anchored_below(stack.frames[index + 1].sp);
    const StackFrame& frame = stack.frames[index];
    const PlacedModule* placed = process.code.module(frame.module);
    if (placed == nullptr) {
      if (stack.has_scripts_in_frames) add_anchored_below(frame.sp + 1);
      process.generated_code();
      frames_.push_back({Frame::kLoose, 0, frame.address});
    } else if (!placed->is_gyre || frames_.empty()) {
      if (std::exchange(last_module, placed) != placed) owner = segment.modules.intern(placed->module);
      frames_.push_back({Frame::kNative, owner, frame.address - placed->start});
    }
  }
  if (stack.end != stacks::WalkEnd::kRoot || frames_.empty())
    frames_.push_back({stack.end == stacks::WalkEnd::kCut ? Frame::kFramesCut : Frame::kUnwindingFailed});
  // The rest were pushed by the last frame, or by one that the walk did not reach.
  add_anchored_below(UINTPTR_MAX);
  if (stack.lacks_scripts) frames_.push_back({Frame::kRuntimeFramesLost});
}

uint32_t StackDecoder::intern(Segment& segment, LiveProcess& process, const WalkedStack& stack) {
  frames_.clear();
  add_walked_frames(segment, process, stack);
  return intern_frames(segment, process);
}

uint32_t StackDecoder::intern(Segment& segment, LiveProcess& process, Entries stack, FindModule find_module,
                              const buffer::FunctionTable& functions) {
  decode_frames(segment, process, stack, find_module, functions);
  return intern_frames(segment, process);
}

uint32_t StackDecoder::intern_frames(Segment& segment, LiveProcess& process) {
  replace_generated_code(frames_, [&] { return process.has_map_of_code(); });
  finish_script_frames(frames_);
  if (std::exchange(last_segment_, segment.serial) != segment.serial) last_stack_.clear();
  auto frame = frames_.rbegin();
  size_t shared = 0;
  for (; frame != frames_.rend() && shared < last_stack_.size() && last_stack_[shared].first == *frame;
       ++frame)
    ++shared;
  last_stack_.resize(shared, {{Frame::kNotSampled}, kNone});

  uint32_t node = shared == 0 ? kNone : last_stack_.back().second;
  for (; frame != frames_.rend(); ++frame) {
    const uint32_t known_frames = segment.frames.size();
    node = segment.push(node, *frame);
    last_stack_.emplace_back(*frame, node);
    if (frame->kind == Frame::kNative && segment.frames.size() != known_frames)
      new_addresses_.emplace_back(segment.modules[frame->owner], frame->value);
  }
  return node;
}

}  // namespace gyre::collector
