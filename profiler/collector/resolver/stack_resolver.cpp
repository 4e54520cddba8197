#include "profiler/collector/resolver/stack_resolver.h"

#include <functional>
#include <numeric>

#include "platform/text.h"
#include "profiler/buffer/function_table.h"
#include "profiler/collector/resolver/subject_names.h"
#include "profiler/model/provenance.h"
#include "profiler/runtimes/languages.h"

namespace gyre::collector {
namespace {

using model::FrameKind;

constexpr size_t kMostRememberedFrames = 100'000;

// "sys_read", for a frame of kind kSystemCall, kPageFault or kWait.
std::string kernel_function(const Segment& segment, const Frame& frame) {
  const auto number = static_cast<int>(frame.value);
  if (frame.kind == Frame::kPageFault) return "page_fault";
  if (frame.kind == Frame::kWait)
    return number < 0 ? "page_fault_or_stop" : "sys_" + symbols::system_call_name(number);
  const auto name = system_call_at(segment, static_cast<uint32_t>(frame.value));
  return name ? "sys_" + *name : "system_call";
}

}  // namespace

StackResolver::Stack StackResolver::resolve(const Segment& segment, uint32_t node, GeneratedCode* code,
                                            int64_t time) {
  if (segment_ != segment.serial) {
    forget_nodes();
    of_node_.resize(std::max<size_t>(of_node_.size(), segment.stacks.size()));
    segment_ = segment.serial;
  }
  path_.clear();
  for (; node != kNone && of_node_[node].index == kNone; node = segment.stacks[node].first)
    path_.push_back(node);
  Stack stack = node == kNone ? Stack{} : of_node_[node];
  for (bool depends_on_time = false; !path_.empty(); path_.pop_back()) {
    const uint32_t index = segment.stacks[path_.back()].second;
    const Frame& frame = segment.frames[index];
    if (frame.kind == Frame::kLoose) {
      stack.index = push(stack.index, generated_frame(code, frame.value, time));
      depends_on_time = true;
      continue;
    }
    if (frame.kind == Frame::kWake && !depends_on_time)
      stack.index = with_tail_calls(segment, segment.stacks[path_.back()].first);
    for (const uint32_t named : frames_of(segment, index)) stack.index = push(stack.index, named);
    stack.is_cut |= frame.kind == Frame::kFramesCut;
    stack.lacks_runtime_frames |= frame.kind == Frame::kRuntimeFramesLost;
    stack.has_failed |= frame.kind == Frame::kUnwindingFailed;
    if (depends_on_time) continue;
    resolved_nodes_.push_back(path_.back());
    of_node_[path_.back()] = stack;
  }
  return stack;
}

// A function that ends by letting a lock go often jumps to the code for that, and so has no frame at the
// wake. It is the very function that held the lock, and its caller's call instruction still names it.
uint32_t StackResolver::with_tail_calls(const Segment& segment, uint32_t node) {
  std::vector<uint32_t> frames;  // innermost first
  const Module* callee_module = nullptr;
  uint64_t callee = 0;
  for (; node != kNone; node = segment.stacks[node].first) {
    const Frame& frame = segment.frames[segment.stacks[node].second];
    if (frame.kind == Frame::kNative) {
      Module& module = *segment.modules[frame.owner];
      const symbols::CallSite* site = module.call_before(frame.value + 1, kSystemCallNumber);
      if (site != nullptr && site->call.target && site->imported_callee.empty() && frame.language == 0) {
        const uint64_t target = *site->call.target - module.first_address();
        if (&module != callee_module ||
            module.functions_at(target).front().function != module.functions_at(callee).front().function)
          frames.push_back(native_frames(module, target).front());
      }
      callee_module = &module;
      callee = frame.value;
    }
    const Frames& named = frames_of(segment, segment.stacks[node].second);
    frames.insert(frames.end(), named.rbegin(), named.rend());
  }
  return std::accumulate(frames.rbegin(), frames.rend(), kNone, std::bind_front(&StackResolver::push, this));
}

StackResolver::Stack StackResolver::with_leaf(Stack stack, Frame::Kind leaf) {
  if (!leaves_.contains(leaf)) {
    leaves_.emplace(leaf, leaf == Frame::kWaitForCpu
                              ? add_frame({"[waiting for a CPU]"}, {FrameKind::kWait, "", "CPU"})
                              : add_frame({"[wait not seen]"}, {FrameKind::kWait}));
  }
  // What is missing from the stack has been counted where the stack was taken.
  return {push(stack.index, leaves_[leaf])};
}

void StackResolver::forget_nodes() {
  for (const uint32_t node : resolved_nodes_) of_node_[node] = {};
  resolved_nodes_.clear();
  if (of_frame_.size() > kMostRememberedFrames) of_frame_.clear();
  if (of_subject_.size() > kMostRememberedFrames) of_subject_.clear();
  if (of_generated_line_.size() > kMostRememberedFrames) of_generated_line_.clear();
}

void StackResolver::forget_stacks() {
  forget_nodes();
  stacks_.clear();
  profile_.stacks.clear();
}

void StackResolver::forget_caches() {
  segment_ = UINT64_MAX;
  of_node_ = std::vector<Stack>();
  resolved_nodes_ = std::vector<uint32_t>();
  of_frame_.clear();
  of_generated_line_.clear();
}

void StackResolver::stop_growing(std::string_view name) {
  if (overflow_stack_ == kNone) overflow_stack_ = push(kNone, add_frame({name}, {FrameKind::kOther}));
}

uint32_t StackResolver::push(uint32_t stack, uint32_t frame) {
  if (overflow_stack_ != kNone && !stacks_.contains(StackNode{stack, frame})) return overflow_stack_;
  // The row comes first, so that a failed allocation leaves no index without one.
  profile_.stacks.push_back({stack, frame, profile_.frames[frame].category});
  const auto [entry, is_new] = stacks_.try_emplace({stack, frame}, profile_.stacks.size() - 1);
  if (!is_new) profile_.stacks.pop_back();
  return entry->second;
}

const StackResolver::Frames& StackResolver::frames_of(const Segment& segment, uint32_t index) {
  if (const auto known = of_frame_.find(std::pair(segment.serial, index)); known != of_frame_.end())
    return known->second;
  const Frame& frame = segment.frames[index];
  const auto remember = [&](Frames frames) -> Frames& {
    return of_frame_[{segment.serial, index}] = std::move(frames);
  };
  if (frame.kind == Frame::kNative && frame.language != 0) excuse_symbols(*segment.modules[frame.owner]);
  if (is_hidden(segment, frame)) return remember({});
  if (frame.kind == Frame::kWait) return remember(wait_frames(segment, frame));
  return remember(frame.kind == Frame::kNative ? native_frames(*segment.modules[frame.owner], frame.value)
                                               : Frames{other_frame(segment, frame)});
}

// Nobody needs an interpreter's symbols once its language's frames show, even for its start and its end.
void StackResolver::excuse_symbols(const Module& interpreter) {
  if (!interpreters_.insert(interpreter.name()).second) return;
  for (model::Function& function : profile_.functions) {
    if (function.library == interpreter.name()) function.lacks_symbol = false;
  }
}

// An empty name of a category stands for that of its kind.
uint32_t StackResolver::add_frame(const model::Function& function, model::Category category,
                                  model::Frame frame) {
  if (category.name.empty()) category.name = model::kKindNames[static_cast<size_t>(category.kind)];
  frame.function =
      tables_.function({valid_utf8(function.name), valid_utf8(function.library), valid_utf8(function.file),
                        function.file.empty() ? 0 : function.line, function.lacks_symbol});
  frame.category = tables_.category({category.kind, valid_utf8(category.name), valid_utf8(category.detail)});
  if (frame.library == kNone && !function.library.empty())
    frame.library = tables_.library({function.library, function.library});
  return tables_.frame(frame);
}

StackResolver::Frames StackResolver::native_frames(Module& module, uint64_t offset) {
  const Module::Identity& identity = module.identity();
  const uint32_t library = tables_.library({module.name(), identity.path, identity.build_id, identity.size});
  Frames frames;
  for (const symbols::SourceFrame& source : module.functions_at(offset)) {
    frames.push_back(add_frame({source.function, module.name(), source.file, source.function_line,
                                !source.named && module.has_file() && !interpreters_.contains(module.name())},
                               {identity.is_program ? FrameKind::kApplication : FrameKind::kLibrary},
                               {.function = 0,
                                .line = source.line,
                                .library = library,
                                .offset = offset,
                                .inline_depth = static_cast<uint32_t>(frames.size())}));
  }
  return frames;
}

StackResolver::Frames StackResolver::wait_frames(const Segment& segment, const Frame& frame) {
  const NamedSubject subject = name_subject(segment.subjects[frame.owner]);
  const uint32_t leaf =
      add_frame({kernel_function(segment, frame), "kernel"}, {FrameKind::kWait, "", name_of(subject.kind)});
  if (subject.name.empty()) return {leaf};
  return {add_frame({subject.name, model::kSubjectLibrary},
                    {FrameKind::kWait, "", name_of(subject.is_idle ? WaitKind::kIdle : subject.kind)}),
          leaf};
}

std::string_view StackResolver::lock_name(const Segment& segment, const StoredHold& hold) {
  const auto [known, is_new] = of_subject_.try_emplace({segment.serial, hold.lock});
  if (is_new) {
    const NamedSubject subject = name_subject(segment.subjects[hold.lock]);
    if (subject.kind == WaitKind::kLock || subject.kind == WaitKind::kGlobalLock ||
        subject.kind == WaitKind::kJoin)
      known->second = tables_.text(valid_utf8(subject.name));
  }
  return known->second;
}

uint32_t StackResolver::other_frame(const Segment& segment, const Frame& frame) {
  switch (frame.kind) {
    case Frame::kLabel:
      return add_frame({segment.strings[frame.owner]},
                       {FrameKind::kLabel, segment.strings[frame.value >> 32]},
                       {.function = 0, .line = static_cast<uint32_t>(frame.value)});
    case Frame::kScript: {
      const runtimes::Function function = buffer::FunctionRow::unpack(segment.strings[frame.owner]);
      const std::string_view file = function.file.empty() ? "<unknown>" : function.file;
      const runtimes::Language& language = *runtimes::language_of(frame.language);
      const std::string_view base_name = file.substr(file.rfind('/') + 1);
      const model::Function named{function.name.empty() ? "(anonymous)" : function.name,
                                  base_name.empty() ? file : base_name, file, function.line};
      return add_frame(named,
                       {FrameKind::kScript, language.name,
                        function.tier < language.tiers.size()        ? language.tiers[function.tier]
                        : model::is_own_script(language.name, named) ? ""
                                                                     : "Library"},
                       {.function = 0, .line = static_cast<uint32_t>(frame.value)});
    }
    case Frame::kSystemCall:
    case Frame::kPageFault:
      return add_frame({kernel_function(segment, frame), "kernel"}, {FrameKind::kKernel});
    case Frame::kFramesCut:
      return add_frame({"[frames cut]"}, {FrameKind::kOther});
    case Frame::kUnwindingFailed:
      return add_frame({"[unwinding failed]"}, {FrameKind::kOther});
    default:
      return gap_frame(static_cast<Gap>(frame.owner));
  }
}

uint32_t StackResolver::gap_frame(Gap gap) {
  return gap == Gap::kKernel ? add_frame({"[kernel]"}, {FrameKind::kKernel, "", name_of(gap)})
                             : add_frame({"[not sampled]"}, {FrameKind::kOther, "", name_of(gap)});
}

uint32_t StackResolver::generated_frame(GeneratedCode* code, uint64_t address, int64_t time) {
  const auto find = [&](const symbols::JitSymbols& symbols) { return symbols.find(address, time); };
  const auto function = code == nullptr ? nullptr : code->with_symbols(find);
  const uint32_t line = function ? function->line_at(address) : 0;
  if (const auto known = of_generated_line_.find(std::pair(function, line));
      known != of_generated_line_.end())
    return known->second;
  const uint32_t frame =
      function == nullptr
          ? add_frame({"unnamed code", "anonymous memory"}, {FrameKind::kOther})
          : add_frame({function->name.empty() ? "(anonymous)" : function->name, "JIT", function->file,
                       function->line},
                      {FrameKind::kGenerated, "", function->tier}, {.function = 0, .line = line});
  return of_generated_line_[{function, line}] = frame;
}

bool is_hidden(const Segment& segment, const Frame& frame) {
  if (frame.kind != Frame::kNative || frame.language == 0)
    return frame.kind == Frame::kRuntimeFramesLost || frame.kind == Frame::kWake;
  Module& module = *segment.modules[frame.owner];
  const symbols::SourceFrame& source = module.functions_at(frame.value).front();
  return runtimes::language_of(frame.language)->folds(module.name(), source.named ? source.function : "");
}

uint32_t caller_of_allocator(const Segment& segment, uint32_t stack) {
  while (stack != kNone && segment.stacks[stack].first != kNone) {
    const Frame& leaf = segment.frames[segment.stacks[stack].second];
    if (leaf.kind != Frame::kNative) break;
    const std::string& name = segment.modules[leaf.owner]->functions_at(leaf.value).front().function;
    if (!name.starts_with("operator new") && !name.starts_with("operator delete")) break;
    stack = segment.stacks[stack].first;
  }
  return stack;
}

}  // namespace gyre::collector
