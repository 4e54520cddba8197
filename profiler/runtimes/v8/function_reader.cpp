#include "profiler/runtimes/v8/function_reader.h"

namespace gyre::runtimes::v8 {
namespace {

// The low bits of a string's type.
constexpr int32_t kFormMask = 7, kSequential = 0, kCons = 1, kExternal = 2, kThin = 5, kOneByte = 8,
                  kHasNoCachedData = 16;
// The types of constructors follow that of plain functions.
constexpr uint32_t kFunctionTypes = 24;
// From this many on, the names of a scope's variables are in one table.
constexpr uint64_t kManyLocals = 75;
// Lines are counted once for each piece of a source.
constexpr size_t kPieceOfSource = 64 << 10;
constexpr int64_t kLongestSource = 32 << 20;

int64_t integer_of(uintptr_t word) {
  return word % (uint64_t{1} << 32) == 0 ? static_cast<int64_t>(word) >> 32 : -1;
}

}  // namespace

// -1 for anything but an object. One that a collection has moved has its new address in the place of its map.
int32_t FunctionReader::type_of(uintptr_t& object) {
  if (!is_object(object)) return -1;
  uintptr_t map = member(object, 0);
  if (map != 0 && map % 8 == 0) map = member(object = map + 1, 0);
  return is_object(map) ? memory_.at<uint16_t>(map - 1 + layout_.type_in_map) : -1;
}

bool FunctionReader::is_string(uintptr_t object) {
  const int32_t type = type_of(object);
  return type >= 0 && type < layout_.first_nonstring_type;
}

// Empty unless they lie in a row.
std::optional<FunctionReader::Characters> FunctionReader::characters_of(uintptr_t string) {
  const auto length_of = [&](uintptr_t object) {
    return memory_.at<uint32_t>(object - 1 + layout_.string_length);
  };
  for (int steps = 0; steps < 3 && is_string(string); ++steps) {
    const int32_t type = type_of(string);
    const size_t width = (type & kOneByte) != 0 ? 1 : 2;
    const int32_t form = type & kFormMask;
    if (form == kSequential)
      return Characters{string - 1 + layout_.string_characters, length_of(string), width};
    if (form == kExternal && (type & kHasNoCachedData) == 0)
      return Characters{
          member(string, layout_.resource_in_external + static_cast<int32_t>(sizeof(uintptr_t))),
          length_of(string), width};
    if (form != kThin && (form != kCons || length_of(member(string, layout_.second_in_cons)) != 0)) break;
    string = member(string, form == kThin ? layout_.actual_in_thin : layout_.first_in_cons);
  }
  return std::nullopt;
}

// Characters are Latin-1 or UTF-16. Half of a surrogate pair is replaced when the text is checked.
void FunctionReader::add_string(uintptr_t string, FunctionText& text) {
  uintptr_t parts[16] = {string};
  for (size_t count = 1, steps = 0; count > 0 && steps < 64; ++steps) {
    uintptr_t part = parts[--count];
    const std::optional<Characters> characters = characters_of(part);
    if (!characters && is_string(part) && (type_of(part) & kFormMask) == kCons &&
        count + 2 <= std::size(parts)) {
      parts[count++] = member(part, layout_.second_in_cons);
      parts[count++] = member(part, layout_.first_in_cons);
    }
    for (size_t index = 0; characters && index < std::min(characters->count, Function::kMaxText); ++index) {
      const uintptr_t at = characters->address + index * characters->width;
      const unsigned code = characters->width == 1 ? memory_.at<uint8_t>(at) : memory_.at<uint16_t>(at);
      const size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : 3;
      constexpr unsigned kLeads[] = {0, 0xc0, 0xe0};
      char bytes[3] = {static_cast<char>(kLeads[size - 1] | code >> 6 * (size - 1))};
      for (size_t next = 1; next < size; ++next)
        bytes[next] = static_cast<char>(0x80 | (code >> 6 * (size - 1 - next) & 0x3f));
      text.add({bytes, size});
    }
  }
}

// After a ScopeInfo's variables come, each only if it has one: a class's variable; the function's name and a
// number; the name that V8 has inferred for it; and its start and its end, which newer versions have before
// the variables.
FunctionReader::Origin FunctionReader::origin_in(uintptr_t scope) {
  const auto slot = [&](int64_t index) {
    return member(scope, static_cast<int32_t>((index + 1) * sizeof(uintptr_t)));
  };
  const int64_t locals = integer_of(slot(layout_.local_count_index));
  if (locals < 0 || locals > 1 << 20) return {};
  const bool has_position_first = layout_.first_local_index > layout_.local_count_index + 1;
  Origin origin{0, has_position_first ? integer_of(slot(layout_.local_count_index + 1)) : -1};
  const int64_t first =
      layout_.first_local_index + locals + (static_cast<uint64_t>(locals) < kManyLocals ? locals : 1);
  const auto take_name = [&](uintptr_t string) {
    if (origin.name == 0 && is_string(string) && memory_.at<uint32_t>(string - 1 + layout_.string_length) > 0)
      origin.name = string;
  };
  take_name(slot(first));
  int64_t next = first + 2;
  if (is_object(slot(next))) take_name(slot(next++));
  if (!has_position_first && integer_of(slot(next + 1)) > integer_of(slot(next)))
    origin.position = integer_of(slot(next));
  return origin;
}

uint32_t FunctionReader::count_lines(const Characters& source, size_t from, size_t to) {
  const char* bytes = memory_.view(source.address + from * source.width, (to - from) * source.width);
  uint32_t count = 0;
  for (size_t index = 0; bytes != nullptr && index < to - from; ++index)
    count += (source.width == 1 ? field<uint8_t>(bytes, index) : field<uint16_t>(bytes, 2 * index)) == '\n'
                 ? 1
                 : 0;
  return count;
}

// V8 makes its own table of lines only when it needs one. 0 if the line is not known.
uint32_t FunctionReader::line_at(uintptr_t script, int64_t position) {
  const std::optional<Characters> source = characters_of(member(script, layout_.source_in_script));
  if (!source || position < 0 || position > kLongestSource || static_cast<size_t>(position) > source->count)
    return 0;
  uint32_t line = 1;
  size_t start = 0;
  for (; start + kPieceOfSource <= static_cast<size_t>(position); start += kPieceOfSource) {
    const uint64_t key = hash_of({script, source->address, source->count, start});
    const auto known = cache_.find(key);
    const uint32_t lines = known ? known->line : count_lines(*source, start, start + kPieceOfSource);
    if (!known) cache_.add(key, {0, lines, 0});
    line += lines;
  }
  return line + count_lines(*source, start, position);
}

std::optional<uint32_t> FunctionReader::function_of(uintptr_t word) {
  if (static_cast<uint32_t>(type_of(word) - layout_.function_type) >= kFunctionTypes) return std::nullopt;
  uintptr_t shared = member(word, layout_.shared_in_function);
  if (type_of(shared) != layout_.shared_type) return std::nullopt;
  uintptr_t name = member(shared, layout_.name_in_shared);
  uintptr_t script = member(shared, layout_.script_in_shared);
  // The words after the script have numbers that tell it from a function which later gets all the same
  // addresses.
  const auto after_script = [&](int32_t words) {
    return member(shared, layout_.script_in_shared + words * 8);
  };
  const uint64_t key =
      hash_of({names_.epoch(), shared, name, script, after_script(1) % (uint64_t{1} << 32), after_script(2)});
  if (const auto known = cache_.find(key)) return known->function;

  const Origin origin = type_of(name) == layout_.scope_type ? origin_in(name) : Origin{name};
  const bool has_script = type_of(script) == layout_.script_type;
  FunctionText text(room_, memory_);
  add_string(origin.name, text);
  text.end_name();
  has_script ? add_string(member(script, layout_.name_in_script), text) : text.add("<internal>");
  const auto function = names_.add(text.finish(has_script ? line_at(script, origin.position) : 0));
  if (function) cache_.add(key, {*function, 0, 0});
  return function;
}

}  // namespace gyre::runtimes::v8
