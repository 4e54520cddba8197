#include "profiler/formats/gecko/columns.h"

#include <algorithm>
#include <utility>

namespace gyre::gecko {

bool Columns::is_needed(std::string_view name) {
  // clang-format off
  static constexpr std::string_view kNeeded[] = {
      "stack", "time", "timeDeltas", "weight", "duration", "threadCPUDelta", "memoryAddress", "threadId",
      "name", "startTime", "endTime", "phase",
      "frame", "prefix", "prefixOffset",
      "func", "flags", "address", "lib", "inlineDepth", "line", "category", "subcategory",
      "resource", "fileName", "source", "lineNumber", "columnNumber", "relevantForJS", "type", "filename"};
  // clang-format on
  return std::ranges::count(kNeeded, name) > 0;
}

void Columns::move_into(RawTable& table) {
  const auto columns = std::exchange(columns_, {});
  const double length = std::exchange(length_, kNull);
  // Both formats have "data" in the table of markers. Here it is a column, and there the list of rows.
  if (!table.schema.empty() || table.rows.size() > 0 || columns.size() == columns.count("data")) {
    if (columns.contains("data")) table.flaw = RawTable::kRowIsNoList;
    return;
  }
  // JavaScript's lists may have holes, so a column can be short. Its last cells are then null.
  std::vector<model::PackedTable::Cursor> cursors;
  size_t rows = 0;
  for (const auto& [name, cells] : columns) {
    table.schema[name] = cursors.size();
    cursors.emplace_back(cells);
    rows = std::max(rows, cells.size());
  }
  if (length > rows || length < 0) table.flaw = RawTable::kWrongLength;
  if (length >= 0 && length < rows) rows = length;
  table.has_rows = true;
  for (; rows > 0; --rows) {
    for (model::PackedTable::Cursor& cursor : cursors) table.rows.add(cursor.next() ? cursor[0] : kNull);
    table.rows.end_row();
  }
}

}  // namespace gyre::gecko
