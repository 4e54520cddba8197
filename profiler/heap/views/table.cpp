#include "profiler/heap/views/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "platform/text.h"

namespace gyre::heap {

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
