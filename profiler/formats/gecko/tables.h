#pragma once

#include <span>

#include "json/gecko_location.h"
#include "profiler/formats/gecko/parser.h"
#include "profiler/formats/input/destination.h"

namespace gyre::gecko {

using model::kNone;

// For cells that only describe: what makes no sense there counts as not known.
uint64_t whole_or_zero(double cell, double limit);
// The profile's category for the two cells of a frame, or kNone if it has none.
uint32_t add_category(model::TableBuilder& tables, const std::vector<RawCategory>& categories,
                      double category, double subcategory);

// Reads the rows of a table, and throws an Error that names the row at any cell that makes no sense.
class CheckedRows {
 public:
  CheckedRows(const RawTable& table, std::string_view name);

  bool has(std::string_view column) const { return table_.schema.contains(column); }
  int column(std::string_view name) const;
  // Every cell of a column that is not there is null.
  int optional_column(std::string_view name) const;

  bool next() { return ++rows_read_, cursor_.next(); }
  double operator[](int column) const { return cursor_[column]; }
  uint32_t index(double cell, size_t count, std::string_view what) const;
  // `cell` itself, if it is a number of a size that sums of such can hold.
  double number(double cell, std::string_view what) const;
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  const RawTable& table_;
  std::string_view name_;
  model::PackedTable::Cursor cursor_;
  size_t rows_read_ = 0;
};

// What the indexes in a thread's samples and markers refer to.
struct ThreadTables {
  // The profile's stack for a cell, which may be null.
  uint32_t stack_at(const CheckedRows& row, double cell) const {
    return std::isnan(cell) ? kNoStack : stacks[row.index(cell, stacks.size(), "stack")];
  }

  const json::StringTable& strings;
  std::span<const uint32_t> stacks;
};

// Merges the string, frame and stack tables of each thread of a Gecko profile into those of a Profile.
class TableMerger {
 public:
  explicit TableMerger(Destination& destination)
      : destination_(destination), profile_(destination.profile), tables_(destination.tables) {}

  // Call before adding the process's threads. `categories` are the whole file's.
  void begin_process(RawProcess& process, const std::vector<RawCategory>& categories);
  // Returns the index that the thread's first stack has got. The others follow it.
  uint32_t add_stacks(const RawThread& thread);
  std::string_view intern(std::string_view text) { return tables_.text(text); }

 private:
  using FunctionsByLocation = absl::flat_hash_map<std::string_view, uint32_t>;

  std::vector<uint32_t> add_frames(const RawThread& thread);
  uint32_t add_function(Location location, bool relevant_for_js, const FunctionsByLocation& earlier);
  uint32_t add_library(const RawLibrary& library);
  const RawLibrary* library_at(uint64_t address) const;
  void place_in_library(model::Frame& frame, uint64_t address);

  Destination& destination_;
  model::Profile& profile_;
  model::TableBuilder& tables_;
  const RawProcess* process_ = nullptr;
  const std::vector<RawCategory>* categories_ = nullptr;
  absl::flat_hash_map<std::string_view, const RawLibrary*> process_libraries_;  // by name
};

}  // namespace gyre::gecko
