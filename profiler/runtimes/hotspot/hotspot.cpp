#include "profiler/runtimes/hotspot/hotspot.h"

#include <utility>

#include "platform/cpu/hotspot_frames.h"
#include "profiler/runtimes/hotspot/frame_step.h"
#include "profiler/runtimes/hotspot/method_reader.h"

namespace gyre::runtimes::hotspot {
namespace {

// A thread's hint tells `explain_wait` what its last walk has found: a Wait::Kind, and above that the
// innermost place in the program's own code, which stands for the lock.
constexpr int kKindBits = 3;

// Finds out from a thread's frames, innermost first, what it would be waiting for if it is blocked.
class WaitFinder {
 public:
  void add(const Place& place) {
    if (std::exchange(is_first_, false)) {
      kind_ = place.role == Role::kEntersMonitor || place.role == Role::kParks ? Wait::kLock : Wait::kUnknown;
    }
    if (site_ != 0) return;
    if (place.role == Role::kAwaits) kind_ = Wait::kCondition;
    if (place.role == Role::kNone || (place.role == Role::kEntersMonitor && place.line != 0))
      site_ = uint64_t{place.function} << 24 | place.line;
  }
  uintptr_t hint() const { return (site_ + 1) << kKindBits | kind_; }

 private:
  bool is_first_ = true;
  Wait::Kind kind_ = Wait::kUnknown;
  uint64_t site_ = 0;
};

class Jvm final : public Runtime {
 public:
  Jvm(const Tables& tables, Range module, FrameCache& cache)
      : tables_(tables), module_(module), cache_(cache) {}

  bool has_code_at(uintptr_t address, Memory& memory) override {
    return is_ready(memory) && code_.contains(address);
  }

  bool leave_frame(Position& position, StackFrame& frame, Memory& memory) override {
    return FrameStep(layout_, code_, memory).leave(position, frame);
  }

  Walk walk(const Thread& thread, Memory& memory, Names& names, Workspace& room) override {
    thread.hint = 0;
    if (std::ranges::count(thread.native, 0, &StackFrame::module) == 0) return {};
    if (!is_ready(memory)) return {.is_lost = failures_.load(std::memory_order_relaxed) > 0};
    const char* collections = memory.view_held(collections_, sizeof(uint32_t));
    MethodReader reader(layout_, cache_, memory, names, room,
                        collections == nullptr ? 0 : field<uint32_t>(collections, 0));
    Walk walk;
    WaitFinder wait;
    size_t count = 0;
    for (uint32_t index = 0; index < thread.native.size() && !walk.is_cut; ++index) {
      const StackFrame& native = thread.native[index];
      if (native.module != 0 || !code_.contains(native.address)) continue;
      const bool is_interpreted = code_.is_interpreter(native.address);
      const auto blob = is_interpreted ? std::nullopt : code_.blob_at(native.address, memory);
      std::optional<Place> place;
      if (is_interpreted) {
        place = reader.interpreted(memory.at(native.sp + cpu::hotspot::kMethodAt),
                                   memory.at(native.sp + cpu::hotspot::kBytecodeAt), index > 0);
      } else if (blob) {
        place = blob->method != 0 ? reader.compiled(*blob, native.address) : reader.stub(*blob);
      }
      for (; place && !(walk.is_cut = count == Workspace::kMaxFrames);
           place = reader.scope(*blob, place->callers_scope)) {
        room.frames[count++] = {place->function, place->line, index, native.sp, {}};
        wait.add(*place);
        if (place->callers_scope == 0 || !blob) break;
      }
      walk.is_lost |= !place;
    }
    thread.hint = wait.hint();
    walk.frames = {room.frames, count};
    return walk;
  }

  Wait explain_wait(const Sleeper& sleeper, Memory& /*memory*/, std::span<char> /*text*/) const override {
    return {static_cast<Wait::Kind>(sleeper.hint % (1 << kKindBits)), sleeper.hint >> kKindBits};
  }

 private:
  enum class State : uint8_t { kUnread, kReading, kReady };
  static constexpr uint8_t kMostFailures = 8;

  // A JVM fills in its tables as it starts, so they are read when generated code has first been met.
  bool is_ready(Memory& memory) {
    State state = state_.load(std::memory_order_acquire);
    if (state != State::kUnread) return state == State::kReady;
    if (failures_.load(std::memory_order_relaxed) >= kMostFailures ||
        !state_.compare_exchange_strong(state, State::kReading))
      return false;
    const bool has_layout = read_layout(tables_, memory, layout_);
    collections_ = layout_.collected_heap.of(0, memory) + layout_.collections.place;
    const bool is_read = has_layout && code_.read(layout_, module_, memory) &&
                         memory.view(collections_, sizeof(uint32_t)) != nullptr;
    // It may be too early for all but the layout.
    if (!has_layout) failures_.fetch_add(1, std::memory_order_relaxed);
    state_.store(is_read ? State::kReady : State::kUnread, std::memory_order_release);
    return is_read;
  }

  const Tables tables_;
  const Range module_;
  FrameCache& cache_;
  std::atomic<State> state_ = State::kUnread;
  std::atomic<uint8_t> failures_ = 0;
  Layout layout_{};
  CodeCache code_{};
  uintptr_t collections_ = 0;  // the address of their count
};

std::optional<Recognition> recognise(Host& host, Memory& /*memory*/) {
  const std::optional<Tables> tables = find_tables(host);
  if (!tables) return std::nullopt;
  if (!host.find("JVM_GetPermittedSubclasses")) return Recognition{};  // it is older than JDK 15
  return Recognition{host.make<Jvm, FrameCache>(*tables, host.module())};
}

// These lead from native code into Java's. All else in the JVM is work that a user wants to see.
bool folds(std::string_view /*module_name*/, std::string_view function) {
  constexpr std::string_view kPlumbing[] = {
      "JavaCalls::",     "jni_invoke_",     "jni_Call", "thread_entry", "JavaThread::thread_main_inner",
      "JavaThread::run", "Thread::call_run"};
  return function.empty() || std::ranges::any_of(kPlumbing, [&](std::string_view prefix) {
           return function.starts_with(prefix);
         });
}

constexpr std::string_view kTiers[] = {"Interpreted", "C1", "C2", "Inlined", "Native", "Stub"};

}  // namespace

constinit const Language kLanguage{"Java", recognise, folds, {}, kTiers, Language::kInUnwoundCode};

}  // namespace gyre::runtimes::hotspot
