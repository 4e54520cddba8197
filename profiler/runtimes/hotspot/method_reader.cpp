#include "profiler/runtimes/hotspot/method_reader.h"

#include <tuple>

namespace gyre::runtimes::hotspot {
namespace {

constexpr int64_t kNoIndex = -1;  // of a bytecode
constexpr uint32_t kHasLines = 1;
constexpr uint8_t kMonitorEnter = 0xc2;

// A PcDesc.
struct NotedPlace {
  int32_t code_offset;
  uint32_t scope, objects, flags;
};

int32_t as_signed(uint32_t number) { return static_cast<int32_t>(number >> 1 ^ (0U - (number & 1))); }

Tier tier_of(const Blob& blob) { return blob.tier == 0 ? kNative : blob.tier < 4 ? kC1 : kC2; }

Role role_of(std::string_view name) {
  if (name == "jdk.internal.misc.Unsafe.park") return Role::kParks;
  if (name.starts_with("java.lang.Object.wait") ||
      name.find("Synchronizer$ConditionObject.await") != name.npos)
    return Role::kAwaits;
  return name.starts_with("java.") || name.starts_with("jdk.") || name.starts_with("sun.") ? Role::kOfJdk
                                                                                           : Role::kNone;
}

}  // namespace

template <class Read>
std::optional<Place> MethodReader::remembered(uint64_t key, Read read) {
  if (const auto known = cache_.find(key))
    return Place{known->function, known->line, static_cast<Role>(known->extra >> 32),
                 static_cast<uint32_t>(known->extra)};
  const std::optional<Place> place = read();
  if (place)
    cache_.add(key, {place->function, place->line,
                     uint64_t{static_cast<uint8_t>(place->role)} << 32 | place->callers_scope});
  return place;
}

// A method that has been on a stack can be unloaded only by a collection that begins later. So its address
// keeps its meaning for as long as the count of collections stays.
std::optional<Place> MethodReader::interpreted(uintptr_t method, uintptr_t bytecode, bool is_current) {
  return remembered(
      hash_of({epoch_, collections_, method, bytecode, is_current}), [&]() -> std::optional<Place> {
        const uintptr_t const_method = layout_.const_method.of(method, memory_);
        const uintptr_t size = layout_.code_size.of(const_method, memory_);
        const uintptr_t index = bytecode - const_method - layout_.const_method_size;
        if (size == 0) return read_method(method, kNoIndex, kNative);
        if (index >= size) return std::nullopt;
        auto place = read_method(method, is_current ? static_cast<int64_t>(index) : kNoIndex, kInterpreted);
        // A synchronized method waits before its first bytecode, and monitorenter after it has moved on.
        if (place && (index == 0 || memory_.at<uint8_t>(bytecode - 1) == kMonitorEnter) &&
            place->role <= Role::kOfJdk)
          place->role = Role::kEntersMonitor;
        return place;
      });
}

std::optional<Place> MethodReader::compiled(const Blob& blob, uintptr_t address) {
  return remembered(hash_of({epoch_, blob.compile_id, blob.method, address}), [&] {
    const uint32_t offset = scope_at(blob, address);
    return offset != 0 ? scope(blob, offset) : read_method(blob.method, kNoIndex, tier_of(blob));
  });
}

// The places are in order of their code. Those that the compiler has noted are calls and safepoints.
uint32_t MethodReader::scope_at(const Blob& blob, uintptr_t address) {
  const auto member = [&](const Field& field) { return field.of(blob.address, memory_); };
  const uintptr_t base = layout_.immutable_data ? member(layout_.immutable_data) : blob.address;
  const uintptr_t first = base + member(layout_.places_offset);
  const uintptr_t end =
      base + member(layout_.immutable_data ? layout_.scopes_offset : layout_.dependencies_offset);
  const auto wanted = static_cast<int64_t>(address - blob.code);
  const size_t count = end > first ? (end - first) / sizeof(NotedPlace) : 0;
  size_t low = 0;
  for (size_t high = count; low < high;) {
    const size_t middle = (low + high) / 2;
    memory_.at<NotedPlace>(first + middle * sizeof(NotedPlace)).code_offset <= wanted ? low = middle + 1
                                                                                      : high = middle;
  }
  return low < count && address < blob.own_stubs
             ? memory_.at<NotedPlace>(first + low * sizeof(NotedPlace)).scope
             : 0;
}

// Up to five bytes, of which all but the last are 192 or more. From JDK 20 on, none is 0.
uint32_t MethodReader::take_number(uintptr_t& address) {
  const uint32_t least = layout_.version.of(0, memory_) >= 20 ? 1 : 0;
  uint32_t number = 0;
  for (int shift = 0;; shift += 6) {
    const uint32_t byte = memory_.at<uint8_t>(address++);
    number += (byte - least) << shift;
    if (byte < 192 || shift == 24) return number;
  }
}

// A scope has its caller's offset, its method's number among the blob's metadata, and its bytecode's index
// and one.
std::optional<Place> MethodReader::scope(const Blob& blob, uint32_t offset) {
  return remembered(hash_of({epoch_, blob.compile_id, blob.method, offset}), [&]() -> std::optional<Place> {
    const auto member = [&](const Field& field) { return field.of(blob.address, memory_); };
    uintptr_t address =
        offset + (layout_.immutable_data ? member(layout_.immutable_data) + member(layout_.scopes_offset)
                                         : member(layout_.scopes_begin));
    const uint32_t caller = take_number(address);
    const uint32_t number = take_number(address);
    const int64_t index = int64_t{take_number(address)} - 1;
    const uintptr_t metadata =
        layout_.mutable_data ? member(layout_.mutable_data) + member(layout_.relocation_size)
                             : blob.address + (layout_.immutable_data ? member(layout_.data_offset) : 0) +
                                   member(layout_.metadata_offset);
    if (caller >= offset || number == 0) return std::nullopt;
    auto place = read_method(memory_.at(metadata + (number - 1) * sizeof(uintptr_t)),
                             std::max<int64_t>(index, 0), caller != 0 ? kInlined : tier_of(blob));
    if (place) place->callers_scope = caller;
    return place;
  });
}

std::optional<Place> MethodReader::stub(const Blob& blob) {
  return remembered(hash_of({epoch_, blob.address, blob.name, blob.end}), [&]() -> std::optional<Place> {
    FunctionText text(room_, memory_);
    for (uintptr_t at = blob.name; text.size() < 80 && memory_.at<char>(at) != '\0'; ++at) text.add(at, 1);
    text.end_name();
    text.add(kFileOfStubs);
    const Function stub = text.finish(0, kStub);
    const bool locks = stub.name.find("monitorenter") != stub.name.npos ||
                       stub.name.find("monitor_locking") != stub.name.npos;
    const auto function = names_.add(stub);
    return function ? std::optional(Place{*function, 0, locks ? Role::kEntersMonitor : Role::kOfJdk, 0})
                    : std::nullopt;
  });
}

bool MethodReader::add_symbol(uintptr_t symbol, FunctionText& text) {
  const size_t length = layout_.symbol_length.of(symbol, memory_);
  return length > 0 && text.add(symbol + layout_.symbol_body.place, length);
}

// The method's first line, and that of the bytecode. The table follows the code. Each byte is a small step in
// both, or says that two signed numbers follow.
std::pair<uint32_t, uint32_t> MethodReader::lines_of(uintptr_t const_method, int64_t index) {
  constexpr int kMostSteps = 1 << 16;
  if ((layout_.flags.of(const_method, memory_) & kHasLines) == 0) return {0, 0};
  uintptr_t address = const_method + layout_.const_method_size + layout_.code_size.of(const_method, memory_);
  int64_t start = 0, line = 0, best_start = -1, best_line = 0, first_line = 0;
  for (int steps = 0; steps < kMostSteps; ++steps) {
    const uint8_t step = memory_.at<uint8_t>(address++);
    if (step == 0) break;
    start += step == 0xff ? as_signed(take_number(address)) : step >> 3;
    line += step == 0xff ? as_signed(take_number(address)) : step & 7;
    if (first_line == 0 || line < first_line) first_line = line;
    if (start <= index && start > best_start) std::tie(best_start, best_line) = std::pair(start, line);
  }
  return {first_line, best_line};
}

// As "java.lang.String.hashCode" in "java/lang/String.java". The name of a lambda's class ends with an
// address, which is left out.
std::optional<Place> MethodReader::read_method(uintptr_t method, int64_t index, Tier tier) {
  const uintptr_t const_method = layout_.const_method.of(method, memory_);
  const uintptr_t pool = layout_.constants.of(const_method, memory_);
  const auto symbol = [&](uintptr_t number) {
    return memory_.at(pool + layout_.pool_size + number * sizeof(uintptr_t));
  };
  const uintptr_t class_name = layout_.class_name.of(layout_.holder.of(pool, memory_), memory_);
  FunctionText text(room_, memory_);
  if (!add_symbol(class_name, text)) return std::nullopt;
  const std::string_view path(text.name().data(), text.size());
  const size_t package_size = path.rfind('/') + 1;
  text.cut(std::min(path.find("+0x"), path.size()));
  std::ranges::replace(text.name(), '/', '.');
  text.add(".");
  if (!add_symbol(symbol(layout_.name_index.of(const_method, memory_)), text)) return std::nullopt;
  text.end_name();
  text.add(class_name + layout_.symbol_body.place, package_size);
  const uintptr_t source = layout_.source_index.of(pool, memory_);
  if (source == 0 || !add_symbol(symbol(source), text)) text.add("<generated>");
  const auto [first_line, line] = lines_of(const_method, index);
  const Function described = text.finish(first_line, tier);
  const auto function = names_.add(described);
  return function ? std::optional(Place{*function, line, role_of(described.name), 0}) : std::nullopt;
}

}  // namespace gyre::runtimes::hotspot
