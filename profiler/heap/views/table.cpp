#include "profiler/heap/views/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "platform/text.h"

namespace gyre::heap {

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGTPE";
  while (size >= 1023.95) {
    size /= 1024;
    ++unit;
  }
  return fmt::format("{:.1f} {}iB", size, *unit);
}

std::string count_text(uint64_t count, std::string_view thing) {
  return fmt::format("{} {}{}", count, thing, count == 1 ? "" : thing.ends_with('s') ? "es" : "s");
}

std::string Table::text() const {
  std::vector<size_t> widths(rows_[0].size() - 1);
  for (const auto& row : rows_) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < widths.size(); ++i) text += fmt::format("{:>{}}  ", row[i], widths[i]);
    text += printable(row.back()) + '\n';
  }
  return text;
}

}  // namespace gyre::heap
