#pragma once

#include <deque>
#include <functional>
#include <map>

#include "profiler/collector/sources/module_files.h"
#include "profiler/stacks/stack_walker.h"

namespace gyre::collector {

// A named frame that belongs to the native frame whose part of the stack holds `sp`, and shows as its callee.
struct Label {
  uintptr_t sp;
  std::string name;
  std::string category;
  uint32_t line;

  bool operator==(const Label&) const = default;
};

// A frame of a language runtime, which is placed as a Label is.
struct ScriptFrame {
  uintptr_t sp;
  std::string function;  // a buffer::FunctionRow
  uint32_t line;

  bool operator==(const ScriptFrame&) const = default;
};

// A stack that the collector has walked. It belongs to no segment yet: see StackDecoder::intern.
struct WalkedStack {
  bool operator==(const WalkedStack&) const = default;

  std::vector<StackFrame> frames;  // innermost first, with the module ids of the process's CodeMap
  std::vector<Label> labels;       // innermost first
  stacks::WalkEnd end = stacks::WalkEnd::kFailed;
  std::vector<ScriptFrame> scripts;  // innermost first: see ProcessRuntimes
  bool lacks_scripts = false;        // it seems to have some, but they could not be read
  // They come from the stack itself, so they are exact even for a copy.
  bool has_scripts_in_frames = false;
};

// The executable mappings of one process, and their modules. It reads /proc whenever it meets an address that
// it does not know, unless it is told of the mappings as they are made.
class CodeMap final : public stacks::Code {
 public:
  // /proc is not read once `leaving_since` is set: see LiveProcess.
  CodeMap(ModuleFiles& files, pid_t pid, const int64_t& leaving_since)
      : files_(files), pid_(pid), leaving_since_(leaving_since) {}

  // Tells of a new executable mapping, which replaces all that it overlaps. Its file is opened now, and the
  // process may have ended. From the first call on, only `read_mappings` reads /proc.
  void add(const proc::Mapping& mapping);
  // For the child of a fork.
  void copy_from(const CodeMap& parent);
  // Starts again from what /proc says now, unless the process has ended.
  void read_mappings();
  // Call when `add` will no longer be told of new mappings.
  void read_proc_again() {
    is_told_ = false;
    is_stale_ = true;
  }
  // Call when the process has unloaded a library.
  void note_unload();

  // Fills in all of `stack` but its labels.
  void walk(const cpu::Registers& registers, stacks::StackMemory memory, WalkedStack& stack) {
    stack.end = stacks::walk(registers, memory, *this, stack.frames);
  }

  // By a frame's module id. Ids are never reused. Null for 0.
  const PlacedModule* module(uint16_t id) const { return id == 0 ? nullptr : &modules_[id - 1]; }
  const PlacedModule* module_at(uintptr_t address) { return module(find(address, true).module); }

  Place find(uintptr_t address, bool may_search) override;
  std::optional<bool> leave_generated_code(cpu::Registers& frame, stacks::StackMemory& memory,
                                           std::vector<StackFrame>& frames) override {
    return unwind_generated ? unwind_generated(frame, memory, frames) : std::nullopt;
  }
  // The ids of the modules that are mapped, if any may have been added since the last call. It opens all
  // their files.
  std::vector<uint16_t> take_all_modules();

  std::function<std::optional<bool>(cpu::Registers&, stacks::StackMemory&, std::vector<StackFrame>&)>
      unwind_generated;

 private:
  struct Region {
    proc::Mapping mapping;
    std::optional<PlacedModule> placed = {};  // once its file has been looked for
    Place place = {};                         // once an address has fallen in it
  };

  Region* region_at(uintptr_t address);
  void search();
  Place place_of(const PlacedModule& placed);

  ModuleFiles& files_;
  const pid_t pid_;
  const int64_t& leaving_since_;
  std::map<uintptr_t, Region> regions_;  // by their ends
  std::deque<PlacedModule> modules_;
  size_t regions_taken_ = 0;
  bool is_told_ = false;
  bool is_stale_ = false;
  int64_t searches_paid_at_ = 0;
};

}  // namespace gyre::collector
