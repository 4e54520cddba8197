#include "profiler/heap/views/views.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/text.h"

namespace gyre::heap {

std::string text_of(const Table& table) {
  std::vector<size_t> widths(table[0].size() - 1);
  for (const auto& row : table) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i < widths.size(); ++i) text += fmt::format("{:>{}}  ", row[i], widths[i]);
    text += printable(row.back()) + '\n';
  }
  return text;
}

}  // namespace gyre::heap
