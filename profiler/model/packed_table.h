#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>

namespace gyre::model {

// Rows of numbers in less room than their JSON text. A table's schema may follow its rows in the file,
// so every cell is kept: as a varint of its difference from the cell above it, to a millionth.
class PackedTable {
 public:
  static constexpr int kMaxColumns = 16;  // further cells are dropped
  // A column that the table lacks. It reads as null.
  static constexpr int kAbsent = kMaxColumns;
  static constexpr double kNull = std::numeric_limits<double>::quiet_NaN();
  // Stands for a value that is no number, or too large to be exact.
  static constexpr double kOther = std::numeric_limits<double>::infinity();

  void add(double cell);
  void end_row();
  size_t size() const { return rows_; }

  class Cursor {
   public:
    explicit Cursor(const PackedTable& table);
    // Moves to the next row, or at first to the first. False if there is none.
    bool next();
    double operator[](int column) const { return cells_[column]; }

   private:
    uint64_t take();

    std::deque<uint8_t>::const_iterator byte_;
    size_t rows_left_;
    int width_ = 0;
    std::array<double, kMaxColumns + 1> cells_{};
    std::array<std::array<int64_t, 2>, kMaxColumns> above_{};
  };

 private:
  void put(uint64_t code);

  std::deque<uint8_t> bytes_;  // grows without the copies of a vector
  size_t rows_ = 0;
  int column_ = 0;
  std::array<std::array<int64_t, 2>, kMaxColumns> above_{};  // the last whole number, and the last fraction
};

}  // namespace gyre::model
