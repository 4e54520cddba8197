#include "profiler/runtimes/ruby/ruby.h"

#include "profiler/runtimes/common/frame_cache.h"
#include "profiler/runtimes/common/placement.h"
#include "profiler/runtimes/ruby/objects.h"

namespace gyre::runtimes::ruby {
namespace {

constexpr uint16_t kOldestVersion = 0x301, kNewestVersion = 0x400;

// The starts of an rb_execution_context_t, which each fiber has, and of an rb_control_frame_t.
struct Context {
  uintptr_t stack;
  uint64_t stack_words;
  uintptr_t frame;
  uintptr_t tag;  // the innermost place on the machine's stack that catches exceptions

  uintptr_t stack_end() const { return stack + stack_words * sizeof(uintptr_t); }
};
struct ControlFrame {
  uintptr_t instruction, sp, sequence, self, environment;
};

constexpr size_t kBodyOfSequence = 16;
constexpr uint64_t kKindOfFrame = 0x7fff0001, kFrameOfCFunction = 0x55550001;

class Machine final : public Runtime {
 public:
  Machine(uint16_t version, Range module, FrameCache& cache)
      : version_(version), frame_size_(version < 0x303 ? 64 : 56), module_(module), cache_(cache) {}

  Walk walk(const Thread& thread, Memory& memory, Names& names, Workspace& room) override {
    const std::optional<Context> context = find_context(thread, memory);
    if (!context) return {};
    size_t count = 0;
    uint32_t entry = 0;
    // The outermost frame is a dummy.
    const uintptr_t end = context->stack_end() - frame_size_;
    uintptr_t address = context->frame;
    for (; address < end && count < Workspace::kMaxFrames; address += frame_size_) {
      const auto frame = memory.at<ControlFrame>(address);
      if (frame.instruction == 0 || frame.sequence == 0) {
        if (count > 0 && room.frames[count - 1].native == entry && calls_extension(frame, memory)) ++entry;
        continue;
      }
      const auto place = describe(frame, memory, names, room);
      if (place) room.frames[count++] = {place->function, place->line, entry, 0, {}};
      // The innermost frame may be half made.
      if (!place && address != context->frame) return {.is_lost = true};
    }
    const std::span frames(room.frames, count);
    place_frames(frames, thread, [&](size_t index) { return begins_run(thread, module_, index); });
    return {.frames = frames, .is_cut = address < end};
  }

 private:
  std::optional<Context> context_at(uintptr_t address, Range stack, Memory& memory) const {
    constexpr uint64_t kLargestStack = 1 << 28;
    const auto context = memory.at<Context>(address);
    // A thread that is read from outside may have gone deeper since its sample.
    constexpr uintptr_t kLaterDepth = 256 << 10;
    const bool is_sound = Range{stack.start - kLaterDepth, stack.end}.contains(context.tag) &&
                          context.stack_words < kLargestStack && context.frame > context.stack &&
                          context.frame < context.stack_end() &&
                          (context.stack_end() - context.frame) % frame_size_ == 0;
    return is_sound ? std::optional(context) : std::nullopt;
  }

  // Ruby does not export where a thread's context is. But nearly all its functions take that as an argument,
  // so it is among the saved registers, and it alone points back into this stack.
  std::optional<Context> find_context(const Thread& thread, Memory& memory) const {
    constexpr uintptr_t kUnwalkedStack = 32 << 10;
    constexpr int kMostTries = 200;
    const auto first = std::ranges::find_if(
        thread.native, [&](const StackFrame& frame) { return module_.contains(frame.address); });
    if (thread.native.empty()) return std::nullopt;
    const Range stack{thread.native.front().sp,
                      thread.native.back().sp + (thread.reached_root ? 0 : kUnwalkedStack)};
    if (const auto context = thread.hint != 0 ? context_at(thread.hint, stack, memory) : std::nullopt)
      return context;
    int tries = 0;
    uintptr_t word = 0;
    const uintptr_t start = first == thread.native.end() ? stack.start : first->sp;
    for (uintptr_t slot = start;
         slot < std::min(stack.end, start + kUnwalkedStack) && tries < kMostTries && memory.read(slot, word);
         slot += sizeof word) {
      if (word % sizeof word != 0 || word < 1 << 20 || word >> cpu::kAddressBits != 0 ||
          stack.contains(word) || module_.contains(word))
        continue;
      ++tries;
      if (const auto context = context_at(word, stack, memory)) {
        thread.hint = word;
        return context;
      }
    }
    return std::nullopt;
  }

  // An environment has its frame's flags, and two words before them its method, whose definition has the C
  // function.
  bool calls_extension(const ControlFrame& frame, Memory& memory) const {
    if ((memory.at(frame.environment) & kKindOfFrame) != kFrameOfCFunction) return false;
    const uintptr_t function = memory.at(memory.at(memory.at(frame.environment - 16) + 16) + 8);
    return function != 0 && !module_.contains(function);
  }

  // The key has what the body says, since a sequence that has been freed leaves its addresses to another.
  std::optional<FrameCache::Value> describe(const ControlFrame& frame, Memory& memory, Names& names,
                                            Workspace& room) {
    const uintptr_t address = memory.at(frame.sequence + kBodyOfSequence);
    const auto body = memory.at<Body>(address);
    const size_t position = (frame.instruction - body.words) / sizeof(uintptr_t);
    if (body.words == 0 || position > body.word_count) return std::nullopt;
    const uint64_t key = hash_of({names.epoch(), frame.instruction, frame.sequence, body.label, body.path,
                                  body.first_line, body.word_count});
    if (const auto known = cache_.find(key)) return known;
    const Objects objects(version_, memory);
    const auto text = objects.function_of(body, room);
    const auto function = text ? names.add(*text) : std::nullopt;
    if (!function) return std::nullopt;
    // The frame has the instruction after the one that runs.
    const FrameCache::Value place{*function, objects.line_at(address, std::max<size_t>(position, 1) - 1), 0};
    cache_.add(key, place);
    return place;
  }

  const uint16_t version_;
  const size_t frame_size_;
  const Range module_;
  FrameCache& cache_;
};

std::optional<Recognition> recognise(Host& host, Memory& memory) {
  const auto numbers = host.find("ruby_api_version");
  if (!numbers || !host.find("rb_funcallv")) return std::nullopt;
  Recognition found{.version = static_cast<uint16_t>(memory.at<int32_t>(numbers->start) << 8 |
                                                     memory.at<int32_t>(numbers->start + 4))};
  if (found.version < kOldestVersion || found.version > kNewestVersion) return found;
  found.runtime = host.make<Machine, FrameCache>(found.version, host.module());
  return found;
}

// The collection of garbage is not caused by the line that happens to run.
bool folds(std::string_view /*module_name*/, std::string_view function) {
  return function != "main" && function != "gc_start" && function != "gc_sweep_step" &&
         function != "gc_marks_rest";
}

}  // namespace

constinit const Language kLanguage{"Ruby", recognise, folds};

}  // namespace gyre::runtimes::ruby
