#pragma once

#include <absl/functional/function_ref.h>

#include "profiler/buffer/function_table.h"
#include "profiler/collector/history/notes.h"
#include "profiler/collector/history/segment.h"

// The frames of language runtimes, on their way into a segment.
namespace gyre::collector {

// `row` is a buffer::FunctionRow, and may be anything. If it makes no sense, the frame is kRuntimeFramesLost.
Frame script_frame(Segment& segment, const std::string& row, uint32_t line);

// Decodes the script frames of one stack that the library has written.
class ScriptDecoder {
 public:
  explicit ScriptDecoder(const buffer::FunctionTable& table) : table_(table) {}

  // `next` is at a kFunction entry, and is moved past its text.
  void take_function(const buffer::ProfileEntry*& next, const buffer::ProfileEntry* end);
  Frame frame(Segment& segment, buffer::ProfileEntry entry);

 private:
  const buffer::FunctionTable& table_;
  std::vector<std::string> own_functions_;
  std::string row_;
};

// Of a frame of generated code and the script frames that it runs, keeps the script frames, unless the
// process `has_map` whose names are better.
void replace_generated_code(std::vector<Frame>& frames, absl::FunctionRef<bool()> has_map);

// The last step for any stack, innermost frame first. It gives the native frames of the runtime's module
// their language, so that its plumbing is folded away when they are named. It also leaves one mark at most
// for lost frames, and not as the leaf.
void finish_script_frames(std::vector<Frame>& frames);

// Says that a process has a runtime whose frames cannot be read. The arguments are as in a Recognition.
void note_unknown_runtime(Notes& notes, uint8_t language, uint16_t version, const std::string& process_name);

}  // namespace gyre::collector
