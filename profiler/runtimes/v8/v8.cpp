#include "profiler/runtimes/v8/v8.h"

#include "platform/cpu/registers.h"
#include "profiler/runtimes/v8/function_reader.h"

namespace gyre::runtimes::v8 {
namespace {

constexpr uintptr_t kFrameRecordSize = cpu::kReturnAddressOffset + sizeof(uintptr_t);
// A frame of JavaScript has its context, its function and the number of its arguments below the record.
constexpr uintptr_t kLeastFrameSize = kFrameRecordSize + 3 * sizeof(uintptr_t);
constexpr uint32_t kMostArguments = 1 << 16;

// All of V8's frames keep the frame pointer, so the native walk has found them.
class Engine final : public Runtime {
 public:
  Engine(const Layout& layout, FrameCache& cache) : layout_(layout), cache_(cache) {}

  Walk walk(const Thread& thread, Memory& memory, Names& names, Workspace& room) override {
    FunctionReader reader(layout_, cache_, memory, names, room);
    size_t count = 0;
    for (uint32_t index = 0; index + 1 < thread.native.size() && count < Workspace::kMaxFrames; ++index) {
      const StackFrame& native = thread.native[index];
      const uintptr_t end = thread.native[index + 1].sp;
      // The interpreter and the built-in functions lie among V8's C++, or in a second mapping of its file.
      if (end < native.sp + kLeastFrameSize) continue;
      const uintptr_t fp = end - kFrameRecordSize;
      const uintptr_t word = memory.at(fp + layout_.function_in_frame);
      if (!is_object(word) || !is_object(memory.at(fp + layout_.context_in_frame)) ||
          memory.at<uint32_t>(end - kLeastFrameSize) > kMostArguments)
        continue;
      if (const auto function = reader.function_of(word))
        room.frames[count++] = {*function, 0, index, native.sp, {}};
    }
    return {.frames = {room.frames, count}, .is_cut = count == Workspace::kMaxFrames};
  }

 private:
  const Layout layout_;
  FrameCache& cache_;
};

std::optional<Recognition> recognise(Host& host, Memory& memory) {
  if (!host.find("v8dbg_off_fp_function")) return std::nullopt;
  const std::optional<Layout> layout = find_layout(host, memory);
  return Recognition{layout ? host.make<Engine, FrameCache>(*layout) : nullptr};
}

// The interpreter, and the way into it. Collections, compilers and Node's own functions stay.
bool folds(std::string_view /*module_name*/, std::string_view function) {
  constexpr std::string_view kPlumbing[] = {
      "Builtins_", "v8::internal::Execution::", "v8::internal::(anonymous namespace)::Invoke",
      "v8::Function::Call"};
  return function.empty() || std::ranges::any_of(kPlumbing, [&](std::string_view prefix) {
           return function.starts_with(prefix);
         });
}

}  // namespace

constinit const Language kLanguage{"JavaScript", recognise, folds, {}, {}, Language::kInFrames};

}  // namespace gyre::runtimes::v8
