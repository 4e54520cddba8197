#include "profiler/formats/gecko/tables.h"

#include <algorithm>
#include <charconv>

#include "json/limits.h"
#include "platform/error.h"

namespace gyre::gecko {
namespace {

using model::Frame;
using model::Function;
using model::PackedTable;

uint64_t address_in(std::string_view location) {
  uint64_t address = 0;
  if (location.starts_with("0x")) std::from_chars(location.begin() + 2, location.end(), address, 16);
  return address;
}

// This is the one place where the name of a category means something.
model::FrameKind kind_of_category(std::string_view name) {
  if (name == "Idle") return model::FrameKind::kWait;
  if (name == "User" || name == "JavaScript") return model::FrameKind::kUserCode;
  const auto* known = std::ranges::find(model::kKindNames, name);
  return known == std::end(model::kKindNames) ? model::FrameKind::kOther
                                              : static_cast<model::FrameKind>(known - model::kKindNames);
}

}  // namespace

uint64_t whole_or_zero(double cell, double limit) {
  return cell > 0 && cell < limit ? static_cast<uint64_t>(cell) : 0;
}

uint32_t add_category(model::TableBuilder& tables, const std::vector<RawCategory>& categories,
                      double category, double subcategory) {
  if (std::isnan(category)) return kNone;
  if (category < 0 || category >= categories.size()) return kOtherCategory;
  const RawCategory& raw = categories[static_cast<size_t>(category)];
  const size_t part = whole_or_zero(subcategory, raw.subcategories.size());
  const bool has_detail = !raw.subcategories.empty() && raw.subcategories[part] != "Other";
  return tables.category({raw.is_language ? model::FrameKind::kScript : kind_of_category(raw.name), raw.name,
                          has_detail ? std::string_view(raw.subcategories[part]) : ""});
}

CheckedRows::CheckedRows(const RawTable& table, std::string_view name)
    : table_(table), name_(name), cursor_(table.rows) {
  if (!table.has_rows) fail("it has no {} data", name);
  if (table.flaw == RawTable::kRowIsNoList) fail("a row of its {} is not a list", name);
  if (table.flaw == RawTable::kWrongLength) fail("the length of its {} is more than its columns hold", name);
}

int CheckedRows::column(std::string_view name) const {
  if (!has(name) && table_.rows.size() > 0) fail("the schema of its {} has no column '{}'", name_, name);
  return optional_column(name);
}

int CheckedRows::optional_column(std::string_view name) const {
  if (!has(name)) return PackedTable::kAbsent;
  const double position = table_.schema.find(name)->second;
  if (position >= 0 && position < PackedTable::kMaxColumns) return static_cast<int>(position);
  fail("in the schema of its {}, the position of '{}' is out of range", name_, name);
}

uint32_t CheckedRows::index(double cell, size_t count, std::string_view what) const {
  if (cell >= 0 && cell < count && cell == static_cast<uint32_t>(cell)) return static_cast<uint32_t>(cell);
  if (!std::isfinite(cell)) reject(fmt::format("its {} is not an index", what));
  reject(fmt::format("{} {} is out of range (there are {})", what, cell, count));
}

double CheckedRows::number(double cell, std::string_view what) const {
  if (std::abs(cell) < 1e15) return cell;
  reject(fmt::format("its {} is missing, not a number or out of range", what));
}

void CheckedRows::reject(std::string_view problem) const {
  fail("{} row {}: {}", name_, rows_read_ - 1, problem);
}

void TableMerger::begin_process(RawProcess& process, const std::vector<RawCategory>& categories) {
  std::ranges::stable_sort(process.libraries, {}, &RawLibrary::start);
  process_ = &process;
  categories_ = &categories;
  process_libraries_.clear();
  for (const RawLibrary& library : process.libraries) process_libraries_.try_emplace(library.name, &library);
}

uint32_t TableMerger::add_stacks(const RawThread& thread) {
  const std::vector<uint32_t> frames = add_frames(thread);
  const auto first = static_cast<uint32_t>(profile_.stacks.size());
  CheckedRows row(thread.stacks, "stackTable");
  const int prefix_column = row.column("prefix");
  const int frame_column = row.column("frame");
  std::vector<uint32_t> depths;
  while (row.next()) {
    const uint32_t frame = frames[row.index(row[frame_column], frames.size(), "frame")];
    uint32_t prefix = kNone;
    if (!std::isnan(row[prefix_column])) {
      prefix = first + row.index(row[prefix_column], thread.stacks.rows.size(), "prefix");
      if (prefix >= profile_.stacks.size())
        row.reject("its prefix does not come before it: the stacks are cyclic or out of order");
    }
    depths.push_back(prefix == kNone ? 1 : depths[prefix - first] + 1);
    if (depths.back() > json::kMaxStackDepth)
      row.reject(fmt::format("the stack is deeper than the limit of {} frames", json::kMaxStackDepth));
    destination_.add_stack(prefix, frame);
  }
  return first;
}

std::vector<uint32_t> TableMerger::add_frames(const RawThread& thread) {
  CheckedRows row(thread.frames, "frameTable");
  const int location_column = row.column("location");
  const int relevant_column = row.optional_column("relevantForJS");
  const int line_column = row.optional_column("line");
  const int category_column = row.optional_column("category");
  const int subcategory_column = row.optional_column("subcategory");
  const int address_column = row.optional_column("gyreAddress");
  const int depth_column = row.optional_column("gyreInlineDepth");
  FunctionsByLocation functions;
  std::vector<uint32_t> frames;
  while (row.next()) {
    const std::string_view location =
        thread.strings[row.index(row[location_column], thread.strings.size(), "string")];
    const uint64_t address = whole_or_zero(row[address_column], 0x1p63);
    if (!functions.contains(location)) {
      const RawLibrary* library = address != 0 ? library_at(address) : nullptr;
      functions.emplace(location,
                        library != nullptr
                            ? add_function(parse_location(location, library->name), false, {})
                            : add_function(parse_location(location), row[relevant_column] == 1, functions));
    }
    Frame frame{
        .function = functions[location],
        .line = static_cast<uint32_t>(whole_or_zero(row[line_column], UINT32_MAX)),
        .category = add_category(tables_, *categories_, row[category_column], row[subcategory_column]),
        .inline_depth = static_cast<uint32_t>(whole_or_zero(row[depth_column], UINT32_MAX))};
    place_in_library(frame, address != 0 ? address : address_in(location));
    frames.push_back(tables_.frame(frame));
  }
  return frames;
}

uint32_t TableMerger::add_function(Location location, bool relevant_for_js,
                                   const FunctionsByLocation& earlier) {
  // Firefox Profiler takes "f (in lib)" for the label "f", if the thread has had that label.
  if (location.form == Location::kNative && earlier.contains(location.name)) return earlier.at(location.name);
  if (location.form == Location::kAddress) {
    if (const RawLibrary* library = library_at(address_in(location.name))) location.place = library->name;
  }
  Function function{.name = intern(location.name), .library = intern(location.place), .line = location.line};
  std::string_view source;
  if (location.form == Location::kSource) {
    const std::vector<RawSource>& sources = process_->sources;
    const RawSource* listed =
        location.source && *location.source < sources.size() ? &sources[*location.source] : nullptr;
    function.file = listed != nullptr ? intern(listed->file) : function.library;
    source = listed != nullptr && !listed->id.empty() ? intern(listed->id) : function.file;
    if (function.name.empty()) function.name = intern(fmt::format("(root scope) {}", location.place));
  }
  if (function.file == function.library) function.library = {};  // a script
  return tables_.function(function, {source.data(), location.column ? int64_t{*location.column} : -1,
                                     relevant_for_js && location.form == Location::kLabel});
}

const RawLibrary* TableMerger::library_at(uint64_t address) const {
  const auto above = std::ranges::upper_bound(process_->libraries, address, {}, &RawLibrary::start);
  return above != process_->libraries.begin() && address < above[-1].end ? &above[-1] : nullptr;
}

void TableMerger::place_in_library(Frame& frame, uint64_t address) {
  const std::string_view name = profile_.functions[frame.function].library;
  if (const RawLibrary* library = address != 0 ? library_at(address) : nullptr) {
    frame.library = add_library(*library);
    frame.offset = address - library->start + library->offset;
  } else if (const auto named = process_libraries_.find(name); named != process_libraries_.end()) {
    frame.library = add_library(*named->second);
  } else if (!name.empty()) {
    frame.library = add_library({std::string(name), std::string(name), "", 0, 0, 0});
  }
}

uint32_t TableMerger::add_library(const RawLibrary& raw) {
  return tables_.library({raw.name, raw.path, raw.build_id, raw.end - raw.start + raw.offset});
}

}  // namespace gyre::gecko
