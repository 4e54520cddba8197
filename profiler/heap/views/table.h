#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gyre::heap {

// Columns of figures, aligned to the right, and a last one of names, which are made safe for a terminal.
class Table {
 public:
  explicit Table(std::vector<std::string> headings) : rows_{std::move(headings)} {}

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  std::string text() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace gyre::heap
