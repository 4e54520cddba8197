#include "profiler/runtimes/php/php.h"

#include "profiler/runtimes/common/frame_cache.h"
#include "profiler/runtimes/common/function_text.h"
#include "profiler/runtimes/common/placement.h"

namespace gyre::runtimes::php {
namespace {

// What differs between versions, none of which exports its number. Each is known by a symbol that it was the
// first to have. The offsets are of EG(current_execute_data), and in a zend_op_array.
struct Layout {
  const char* symbol;
  uint8_t minor;
  uint16_t current_frame, instruction_count, instructions, file;
};
constexpr Layout kLayouts[] = {
    {"zend_ce_nodiscard", 5, 512, 96, 104, 168}, {"zend_ce_deprecated", 4, 488, 96, 104, 168},
    {"zend_ce_override", 3, 488, 76, 80, 144},   {"zend_ce_sensitive_parameter", 2, 488, 80, 88, 152},
    {"zend_ce_fiber", 1, 488, 68, 72, 144},      {"zend_ce_attribute", 0, 488, 68, 72, 144}};

// The parts of PHP's structures that have not changed since 8.0.
struct ExecuteData {
  uintptr_t instruction, call, return_value, function, object;
  uint32_t flags, argument_count;
  uintptr_t previous;
};
struct FunctionHead {
  uint8_t type;
  uintptr_t name, scope;
};
struct StringHead {
  uint32_t references, type;
  uint64_t hash, length;
};
// These follow a function's file.
struct Source {
  uintptr_t file;
  uint32_t first_line, last_line;
};

constexpr uint8_t kInternalFunction = 1, kUserFunction = 2, kEvalCode = 4;
constexpr uint32_t kStringType = 6, kTypeMask = 0xf;
constexpr uint32_t kIsEntry = 1 << 17;  // ZEND_CALL_TOP
constexpr size_t kInstructionSize = 32, kLineOfInstruction = 24, kNameOfClass = 8;
constexpr std::string_view kInternalFile = "<internal>";

class Engine final : public Runtime {
 public:
  Engine(const Layout& layout, Range module, Range loop, uintptr_t globals, FrameCache& cache)
      : layout_(layout), module_(module), loop_(loop), globals_(globals), cache_(cache) {}

  Walk walk(const Thread& thread, Memory& memory, Names& names, Workspace& room) override {
    // The engine has one thread. Any other is an extension's.
    if (std::ranges::none_of(thread.native,
                             [&](const StackFrame& frame) { return module_.contains(frame.address); }))
      return {};
    const auto is_loop = [&](size_t index) { return loop_.contains(thread.native[index].address); };
    bool has_loop = false;
    for (size_t index = 0; index < thread.native.size() && !has_loop; ++index) has_loop = is_loop(index);

    size_t count = 0;
    uint32_t entry = 0;
    uintptr_t address = memory.at(globals_ + layout_.current_frame);
    for (size_t steps = 0; address != 0 && steps < Workspace::kMaxFrames; ++steps) {
      ExecuteData data{};
      if (!memory.read(address, data)) return {.is_lost = true};
      address = data.previous;
      if (data.function == 0) continue;
      const auto place = describe(data, memory, names, room);
      // The innermost frame may be half made, or half gone.
      if (!place && steps > 0) return {.is_lost = true};
      if (!place || place->extra == 0) continue;
      room.frames[count++] = {place->function, place->line, entry, 0, {}};
      if (place->extra != kInternalFunction && (data.flags & kIsEntry) != 0) ++entry;
    }
    const std::span frames(room.frames, count);
    place_frames(frames, thread, [&](size_t index) {
      return has_loop ? is_loop(index) : begins_run(thread, module_, index);
    });
    return {.frames = frames, .is_cut = address != 0};
  }

 private:
  static bool add_string(uintptr_t string, FunctionText& text, Memory& memory) {
    const auto head = memory.at<StringHead>(string);
    if ((head.type & kTypeMask) != kStringType) return false;
    // The name of an anonymous class goes on after a null.
    const size_t start = text.size();
    const bool is_read = text.add(string + sizeof head, head.length);
    if (const auto name = text.name(); start < name.size())
      text.cut(std::find(name.begin() + start, name.end(), '\0') - name.begin());
    return is_read;
  }

  // A request's functions are freed at its end, and the next request's get the same addresses. So a key has
  // the hashes of the strings, which PHP has worked out when it interned them.
  static uint64_t identity_of(uintptr_t string, Memory& memory) {
    return string == 0 ? 0 : memory.at(string + offsetof(StringHead, hash));
  }

  // `extra` is the function's type, or 0 for one of the engine's dummies.
  std::optional<FrameCache::Value> describe(const ExecuteData& data, Memory& memory, Names& names,
                                            Workspace& room) {
    const auto head = memory.at<FunctionHead>(data.function);
    const bool is_internal = head.type == kInternalFunction;
    if (!is_internal && head.type != kUserFunction && head.type != kEvalCode) return std::nullopt;
    if (is_internal && head.name == 0) return FrameCache::Value{0, 0, 0};
    const Source source = is_internal ? Source{} : memory.at<Source>(data.function + layout_.file);
    const uintptr_t class_name = head.scope == 0 || head.name == 0 ? 0 : memory.at(head.scope + kNameOfClass);
    const uint64_t file_hash = identity_of(source.file, memory);
    const uint64_t key = hash_of({names.epoch(), data.function, is_internal ? 0 : data.instruction, head.name,
                                  identity_of(head.name, memory), identity_of(class_name, memory), file_hash,
                                  source.first_line});
    if (const auto known = cache_.find(key)) return known;

    FunctionText text(room, memory);
    if (class_name != 0 && !add_string(class_name, text, memory)) return std::nullopt;
    if (class_name != 0) text.add("::");
    if (head.name == 0) text.add("{main}");
    if (head.name != 0 && !add_string(head.name, text, memory)) return std::nullopt;
    text.end_name();
    if (is_internal) text.add(kInternalFile);
    if (!is_internal && !add_string(source.file, text, memory)) return std::nullopt;
    const auto function = names.add(text.finish(source.first_line));
    if (!function) return std::nullopt;
    const FrameCache::Value place{*function, is_internal ? 0 : line_of(data, memory), head.type};
    if (is_internal || file_hash != 0) cache_.add(key, place);
    return place;
  }

  // The running frame has its instruction in a register, and stores it only before one that may fail or call.
  uint32_t line_of(const ExecuteData& data, Memory& memory) const {
    const uintptr_t offset = data.instruction - memory.at(data.function + layout_.instructions);
    const bool is_inside =
        offset / kInstructionSize < memory.at<uint32_t>(data.function + layout_.instruction_count);
    return is_inside ? memory.at<uint32_t>(data.instruction + kLineOfInstruction) : 0;
  }

  const Layout& layout_;
  const Range module_;
  const Range loop_;
  const uintptr_t globals_;
  FrameCache& cache_;
};

std::optional<Recognition> recognise(Host& host, Memory& /*memory*/) {
  const auto loop = host.find("execute_ex");
  if (!loop || !host.find("zend_execute")) return std::nullopt;
  const Layout* layout =
      std::ranges::find_if(kLayouts, [&](const Layout& each) { return host.find(each.symbol).has_value(); });
  if (layout == std::end(kLayouts)) return Recognition{};
  Recognition found{.version = static_cast<uint16_t>(8 << 8 | layout->minor)};
  if (const auto globals = host.find("executor_globals"))
    found.runtime = host.make<Engine, FrameCache>(*layout, host.module(), *loop, globals->start);
  return found;
}

// The collection of cycles is not caused by the line that happens to run.
bool folds(std::string_view module_name, std::string_view function) {
  if (function == "main" || function == "zend_gc_collect_cycles") return false;
  return function.empty() || module_name.starts_with("php") || module_name.starts_with("libphp") ||
         function.starts_with("zend_") || function.starts_with("ZEND_") || function == "execute_ex";
}

}  // namespace

constinit const Language kLanguage{"PHP", recognise, folds};

}  // namespace gyre::runtimes::php
