#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <tuple>

#include "json/gecko_location.h"
#include "json/gecko_parser.h"
#include "json/gecko_reader.h"

namespace gyre::gecko {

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
  json::PackedTable::Cursor cursor_;
  size_t rows_read_ = 0;
};

// Merges the string, frame and stack tables of each thread into those of a Profile.
class TableMerger {
 public:
  explicit TableMerger(Profile& profile);

  // Call before adding the process's threads. `categories` are the whole file's.
  void begin_process(RawProcess& process, const std::vector<RawCategory>& categories);
  // Returns the index that the thread's first stack has got. The others follow it.
  uint32_t add_stacks(const RawThread& thread);
  std::string_view intern(std::string_view text);

 private:
  using FunctionsByLocation = absl::flat_hash_map<std::string_view, uint32_t>;
  // Strings are interned, so their addresses stand for them.
  using FunctionKey = std::tuple<const char*, const char*, const char*, uint32_t, int64_t, bool>;
  using FrameKey = std::tuple<uint32_t, uint32_t, uint32_t, uint32_t, uint64_t, bool>;

  std::vector<uint32_t> add_frames(const RawThread& thread);
  uint32_t add_frame(const Frame& frame);
  uint32_t add_function(Location location, bool relevant_for_js, const FunctionsByLocation& earlier);
  uint32_t add_library(const RawLibrary& library);
  uint32_t add_category(double category, double subcategory);
  const RawLibrary* library_at(uint64_t address) const;
  void place_in_library(Frame& frame, uint64_t address);

  Profile& profile_;
  const RawProcess* process_ = nullptr;
  const std::vector<RawCategory>* categories_ = nullptr;
  absl::flat_hash_map<std::string_view, const RawLibrary*> process_libraries_;  // by name
  absl::flat_hash_set<std::string_view> strings_;
  absl::flat_hash_map<FunctionKey, uint32_t> functions_;
  absl::flat_hash_map<FrameKey, uint32_t> frames_;
  absl::flat_hash_map<std::pair<const char*, const char*>, uint32_t> libraries_, category_indexes_;
};

}  // namespace gyre::gecko
