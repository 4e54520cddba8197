// What `gyre top` shows of a profile.
#pragma once

#include "profiler/report/output/page.h"

namespace gyre::top {

enum class Measure : uint8_t { kCpu, kWaits, kLive, kAllocated };

// Each refresh brings a new profile, so functions and threads are known by their text and not by an index.
struct Item {
  std::string name;
  std::string origin;  // a function's library, or a thread's id

  bool operator==(const Item&) const = default;
};

struct View {
  Measure measure = Measure::kCpu;
  bool is_own = true;  // libraries are folded into the user's code
  bool lists_threads = false;
  std::optional<Item> thread = {};  // the only one that counts
  std::vector<Item> callees = {};   // the table has the callers of these, which go from the innermost out
  std::string search = {};
};

struct Table {
  std::string title;
  std::string summary;
  std::vector<report::Column> columns;
  std::vector<report::Row> rows;
  std::vector<Item> items;  // one for each row
};

// One fetched profile, with its folding.
class Snapshot {
 public:
  Snapshot(model::Profile profile, const model::OwnRules& rules)
      : profile_(std::move(profile)), folding_(profile_, rules) {}

  Table table(const View& view) const;

 private:
  model::Profile profile_;
  report::Folding folding_;
};

// The table's heading and rows as lines that fit in `width`, or of any length if that is 0.
std::vector<std::string> lay_out(const Table& table, size_t width, size_t first_row, size_t most_rows);

}  // namespace gyre::top
