#include "profiler/symbols/jit/perf_map.h"

#include <algorithm>

#include <optional>
#include "platform/number.h"

namespace gyre::symbols {
namespace {

constexpr size_t kMaxJitName = 4096;
constexpr size_t kNone = std::string_view::npos;

constexpr std::string_view kScriptPrefixes[] = {
    "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};
constexpr std::pair<std::string_view, const char*> kTierMarks[] = {{"~", "Interpreted"}, {"^", "Baseline"},
                                                                   {"+'", "Maglev"},     {"+", "Maglev"},
                                                                   {"*'", "Optimized"},  {"*", "Optimized"}};

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Removes ":123" from the end.
std::optional<uint32_t> remove_number(std::string_view& text) {
  const size_t colon = text.rfind(':');
  const auto number = colon == kNone ? std::nullopt : parse_number<uint32_t>(text.substr(colon + 1));
  if (number) text = text.substr(0, colon);
  return number;
}

// "*name file:line:column", where both the name ("get size") and the file may have spaces.
JitFunction parse_script_function(std::string_view text) {
  JitFunction function;
  for (const auto& [mark, tier] : kTierMarks) {
    if (function.tier.empty() && remove_prefix(text, mark)) function.tier = tier;
  }
  if (const auto last = remove_number(text)) {
    function.line = remove_number(text).value_or(*last);
    const size_t space = std::min({text.find(" /"), text.find(" file:"), text.rfind(' ')});
    std::string_view file = space == kNone ? "" : text.substr(space + 1);
    remove_prefix(file, "file://");
    function.file = file;
    text = text.substr(0, space);
  }
  function.name = text.empty() || text == " " ? "(anonymous)" : text;
  return function;
}

// Removes a hex number and the blanks after it.
std::optional<uint64_t> remove_hex(std::string_view& text) {
  remove_prefix(text, "0x");
  const size_t end = text.find_first_of(" \t");
  const size_t next = text.find_first_not_of(" \t", end);
  if (next == kNone) return std::nullopt;
  const auto number = parse_number<uint64_t>(text.substr(0, end), 16);
  text.remove_prefix(next);
  return number;
}

}  // namespace

JitFunction parse_jit_name(std::string_view text) {
  text = text.substr(0, kMaxJitName);
  for (const std::string_view prefix : kScriptPrefixes) {
    if (!text.starts_with(std::string(prefix) + ":") && remove_prefix(text, prefix))
      return parse_script_function(text);
  }
  JitFunction function;
  if (remove_prefix(text, "py::")) {  // CPython's "py::name:file"
    const size_t colon = text.find(':');
    if (colon != kNone) function.file = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  function.name = text.empty() ? "(anonymous)" : text;
  return function;
}

uint64_t read_perf_map(std::string_view lines, int64_t time, CodeTimeline& code) {
  size_t position = 0;
  for (size_t end = 0; (end = lines.find('\n', position)) != kNone; position = end + 1) {
    std::string_view line = lines.substr(position, end - position);
    if (line.ends_with('\r')) line.remove_suffix(1);
    const auto start = remove_hex(line);
    const auto size = start ? remove_hex(line) : std::nullopt;
    if (size) code.put({*start, *start + *size}, std::make_shared<JitFunction>(parse_jit_name(line)), time);
  }
  return position;
}

}  // namespace gyre::symbols
