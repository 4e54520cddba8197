#include "profiler/model/packed_table.h"

#include <cmath>
#include <protozero/varint.hpp>

namespace gyre::model {
namespace {

// Any higher code is a number: its difference, and in the lowest bit whether it counts millionths.
enum Code : uint8_t { kEndOfRow, kNullCell, kOtherCell, kFirstNumber };

constexpr double kMillion = 1e6;
constexpr double kLargestExact = 0x1p53;
constexpr double kLargestFraction = kLargestExact / 1e4;

}  // namespace

void PackedTable::add(double cell) {
  if (column_ == kMaxColumns) return;
  if (std::abs(cell) <= kLargestExact) {
    auto number = static_cast<int64_t>(cell);
    const int fraction = static_cast<double>(number) != cell && std::abs(cell) < kLargestFraction ? 1 : 0;
    if (fraction != 0) number = static_cast<int64_t>(cell * kMillion + std::copysign(0.5, cell));
    int64_t& above = above_[column_][fraction];
    put(kFirstNumber + (protozero::encode_zigzag64(number - above) << 1 | fraction));
    above = number;
  } else {
    put(std::isnan(cell) ? kNullCell : kOtherCell);
  }
  ++column_;
}

void PackedTable::end_row() {
  put(kEndOfRow);
  column_ = 0;
  ++rows_;
}

void PackedTable::put(uint64_t code) { protozero::write_varint(std::back_inserter(bytes_), code); }

PackedTable::Cursor::Cursor(const PackedTable& table) : byte_(table.bytes_.begin()), rows_left_(table.rows_) {
  cells_.fill(kNull);
}

uint64_t PackedTable::Cursor::take() {
  uint64_t code = 0;
  for (int shift = 0;; shift += 7) {
    const uint64_t byte = *byte_++;
    code |= (byte & 0x7f) << shift;
    if (byte < 0x80) return code;
  }
}

bool PackedTable::Cursor::next() {
  if (rows_left_ == 0) return false;
  --rows_left_;
  int column = 0;
  for (uint64_t code = take(); code != kEndOfRow; code = take(), ++column) {
    if (code < kFirstNumber) {
      cells_[column] = code == kNullCell ? kNull : kOther;
      continue;
    }
    const uint64_t fraction = (code - kFirstNumber) & 1;
    int64_t& number = above_[column][fraction];
    number += protozero::decode_zigzag64((code - kFirstNumber) >> 1);
    cells_[column] = fraction != 0 ? static_cast<double>(number) / kMillion : static_cast<double>(number);
  }
  for (int rest = column; rest < width_; ++rest) cells_[rest] = kNull;
  width_ = column;
  return true;
}

}  // namespace gyre::model
