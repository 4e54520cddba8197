#include "profiler/collector/sources/script_frames.h"

#include <fmt/format.h>

#include "profiler/runtimes/languages.h"

namespace gyre::collector {

Frame script_frame(Segment& segment, const std::string& row, uint32_t line) {
  const uint8_t language = buffer::FunctionRow::language_of(row);
  if (runtimes::language_of(language) == nullptr) return {Frame::kRuntimeFramesLost};
  return {Frame::kScript, segment.intern(row), line, language};
}

void ScriptDecoder::take_function(const buffer::ProfileEntry*& next, const buffer::ProfileEntry* end) {
  buffer::FunctionRow::Bytes row;
  own_functions_.emplace_back(buffer::take_dynamic_string(next, end, row));
}

Frame ScriptDecoder::frame(Segment& segment, buffer::ProfileEntry entry) {
  const uint32_t own_index = entry.function() - runtimes::Names::kFirstTemporary;
  row_ = own_index < own_functions_.size() ? own_functions_[own_index] : table_.find(entry.function());
  return script_frame(segment, row_, entry.line());
}

void replace_generated_code(std::vector<Frame>& frames, absl::FunctionRef<bool()> has_map) {
  const auto script = std::ranges::find(frames, Frame::kScript, &Frame::kind);
  const auto source = script == frames.end() ? runtimes::Language::kInOwnStack
                                             : runtimes::language_of(script->language)->source;
  if (source == runtimes::Language::kInOwnStack) return;
  if (source == runtimes::Language::kInFrames) {
    // Generated code that runs no function is a stub, whose time is its caller's.
    const Frame::Kind dropped = has_map() ? Frame::kScript : Frame::kLoose;
    std::erase_if(frames, [&](const Frame& frame) { return frame.kind == dropped; });
    return;
  }
  bool follows_script = false;
  std::erase_if(frames, [&](const Frame& frame) {
    return std::exchange(follows_script, frame.kind == Frame::kScript) && frame.kind == Frame::kLoose;
  });
}

void finish_script_frames(std::vector<Frame>& frames) {
  const bool has_loss =
      std::erase_if(frames, [](const Frame& frame) { return frame.kind == Frame::kRuntimeFramesLost; }) > 0;
  if (frames.empty()) return;
  // The native frame that runs a script frame is in the runtime's module.
  const auto script = std::ranges::adjacent_find(frames, [](const Frame& callee, const Frame& caller) {
    return callee.kind == Frame::kScript && caller.kind == Frame::kNative;
  });
  if (script != frames.end()) {
    const uint32_t module = script[1].owner;
    // The root stays, since it shows that the stack is whole.
    for (Frame& frame : std::span(frames).first(frames.size() - 1)) {
      if (frame.kind == Frame::kNative && frame.owner == module) frame.language = script->language;
    }
  }
  if (has_loss) frames.insert(frames.end() - 1, {Frame::kRuntimeFramesLost});
}

void note_unknown_runtime(Notes& notes, uint8_t language, uint16_t version, const std::string& process_name) {
  const runtimes::Language* known = runtimes::language_of(language);
  if (known == nullptr) return;
  notes.add(fmt::format("runtime {}", language),
            fmt::format("{} has native frames only: gyre cannot read those of this {} of {}{}", process_name,
                        version == 0 ? "version" : "build", known->name,
                        version == 0 ? "" : fmt::format(" {}.{}", version >> 8, version & 0xff)));
}

}  // namespace gyre::collector
