#include "profiler/model/process_label.h"

#include <absl/container/flat_hash_set.h>

namespace gyre::model {
namespace {

constexpr std::string_view kEllipsis = "…";

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_operand(std::string_view word) { return !word.starts_with('-') && !base_name(word).empty(); }

// "slow.cpp" is one, and "linux-gnu", ".cpp" and "12.2" are not.
bool is_file(std::string_view word) {
  const std::string_view name = base_name(word);
  const size_t dot = name.rfind('.');
  return is_operand(word) && dot != std::string_view::npos && dot > 0 && dot + 1 < name.size() &&
         std::isalpha(static_cast<unsigned char>(name[dot + 1])) != 0 &&
         name.find(' ') == std::string_view::npos;
}

// The program, and the last part of each argument that `keep` accepts, once.
std::string abridged(std::string label, const std::vector<std::string>& command,
                     bool (*keep)(std::string_view)) {
  absl::flat_hash_set<std::string_view> seen;
  for (size_t i = 1; i < command.size(); ++i) {
    if (keep(command[i]) && seen.insert(base_name(command[i])).second)
      label.append(" ").append(base_name(command[i]));
  }
  return label;
}

// Takes the middle out, between two characters.
std::string cut(std::string text, size_t limit) {
  if (text.size() <= limit) return text;
  const auto is_within_character = [&](size_t place) { return (text[place] & 0xc0) == 0x80; };
  size_t head = limit * 2 / 3;
  size_t tail = text.size() - limit / 3 + kEllipsis.size();
  while (head > 0 && is_within_character(head)) --head;
  while (tail < text.size() && is_within_character(tail)) ++tail;
  return text.replace(head, tail - head, kEllipsis);
}

}  // namespace

std::string label_of(const Process& process, size_t limit) {
  if (!process.title.empty()) return cut(process.title, limit);
  if (process.command.empty()) return process.name;
  const std::string program(base_name(process.command.front()));
  std::string whole = program;
  for (size_t i = 1; i < process.command.size(); ++i) whole.append(" ").append(process.command[i]);
  // The process has renamed itself, or is a script that an interpreter runs.
  const std::string prefix = whole.find(process.name) == std::string::npos ? process.name + ": " : "";
  if (prefix.size() + whole.size() <= limit) return prefix + whole;
  const std::string operands = abridged(prefix + program, process.command, is_operand);
  const std::string files = abridged(prefix + program, process.command, is_file);
  const size_t least = prefix.size() + program.size();
  if (files.size() > least && operands.size() > limit * 2 / 3) return cut(files, limit);
  return cut(operands.size() > least ? operands : prefix + whole, limit);
}

}  // namespace gyre::model
