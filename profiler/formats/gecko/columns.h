// The processed format keeps a table as a list for each column, where the Gecko format has one for each row.
#pragma once

#include "profiler/formats/gecko/raw_profile.h"

namespace gyre::gecko {

// Collects the columns of one table, and turns them into rows.
class Columns {
 public:
  // Whether gyre reads a column of this name in any table.
  static bool is_needed(std::string_view name);

  // The table that takes the column's cells, as a row each.
  model::PackedTable& column(const std::string& name) { return columns_[name]; }
  void set_length(double length) { length_ = length; }

  // Leaves a table in the Gecko format as it is. Afterwards there are no columns.
  void move_into(RawTable& table);

 private:
  std::map<std::string, model::PackedTable> columns_;
  double length_ = kNull;
};

}  // namespace gyre::gecko
