#include "profiler/formats/gecko/processed_tables.h"

#include "json/limits.h"
#include "platform/error.h"

namespace gyre::gecko {
namespace {

enum ResourceType : uint8_t { kLibraryResource = 1, kUrlResource = 5 };
enum FrameFlag : uint8_t { kIsInlined = 1, kHasAddress = 2, kHasCategory = 4, kHasLine = 16 };
enum FunctionFlag : uint8_t {
  kIsRelevantForJs = 2,
  kHasResource = 4,
  kHasSource = 8,
  kHasFirstLine = 16,
  kHasFirstColumn = 32
};

// A column that reads as null in the rows whose flags lack one bit.
class FlaggedColumn {
 public:
  FlaggedColumn(const CheckedRows& row, std::string_view name, unsigned flag)
      : row_(row), column_(row.optional_column(name)), flags_(row.optional_column("flags")), flag_(flag) {}

  bool is_flagged() const { return (whole_or_zero(row_[flags_], UINT32_MAX) & flag_) != 0; }
  double cell() const {
    return flags_ == model::PackedTable::kAbsent || is_flagged() ? row_[column_] : kNull;
  }

 private:
  const CheckedRows& row_;
  int column_, flags_;
  unsigned flag_;
};

// For cells that only describe. Versions differ in how they say "none": by -1, by null, or not at all.
template <class Item>
const Item* listed_at(const std::vector<Item>& items, double cell) {
  return cell >= 0 && cell < items.size() ? &items[static_cast<size_t>(cell)] : nullptr;
}

std::string_view string_or_empty(const json::StringTable& strings, double cell) {
  return cell >= 0 && cell < strings.size() ? strings[static_cast<uint32_t>(cell)] : "";
}

}  // namespace

const json::StringTable& ProcessedTables::strings_of(const RawThread& thread) const {
  return thread.strings.size() > 0 || !process_.shared ? thread.strings : process_.shared->strings;
}

ThreadTables ProcessedTables::add_stacks(const RawThread& thread) {
  const bool are_shared = !thread.stacks.has_rows && process_.shared;
  if (!are_shared || !are_stacks_shared_) read_stacks(are_shared ? *process_.shared : thread);
  are_stacks_shared_ = are_shared;
  return {strings_of(thread), stacks_};
}

std::vector<ProcessedTables::Resource> ProcessedTables::read_resources(const RawThread& owner) const {
  std::vector<Resource> resources;
  const RawTable* table = owner.table("resourceTable");
  if (table == nullptr) return resources;
  CheckedRows row(*table, "resourceTable");
  const int name = row.optional_column("name");
  const int type = row.optional_column("type");
  const int library = row.optional_column("lib");
  while (row.next())
    resources.push_back({string_or_empty(strings_of(owner), row[name]), row[type], row[library]});
  return resources;
}

std::vector<std::string_view> ProcessedTables::read_sources() const {
  std::vector<std::string_view> sources;
  const RawTable* table = process_.shared ? process_.shared->table("sources") : nullptr;
  if (table == nullptr) return sources;
  CheckedRows row(*table, "sources");
  const int file = row.optional_column("filename");
  while (row.next()) sources.push_back(string_or_empty(process_.shared->strings, row[file]));
  return sources;
}

std::vector<ProcessedTables::ListedFunction> ProcessedTables::read_functions(const RawThread& owner) const {
  const RawTable* table = owner.table("funcTable");
  if (table == nullptr) fail("it has no funcTable data");
  const json::StringTable& strings = strings_of(owner);
  const std::vector<Resource> resources = read_resources(owner);
  const std::vector<std::string_view> sources = read_sources();
  CheckedRows row(*table, "funcTable");
  const int name = row.column("name");
  const int file = row.optional_column("fileName");
  const FlaggedColumn relevant(row, "relevantForJS", kIsRelevantForJs),
      resource(row, "resource", kHasResource), source(row, "source", kHasSource),
      line(row, "lineNumber", kHasFirstLine), column(row, "columnNumber", kHasFirstColumn);
  std::vector<ListedFunction> functions;
  while (row.next()) {
    const std::string_view* path = listed_at(sources, source.cell());
    model::Function function{.name = strings[row.index(row[name], strings.size(), "string")],
                             .file = path != nullptr ? *path : string_or_empty(strings, row[file]),
                             .line = static_cast<uint32_t>(whole_or_zero(line.cell(), UINT32_MAX))};
    // The viewer takes the library in gyre's "name (library:line)[source]" for the address of a script.
    const Resource* place = listed_at(resources, resource.cell());
    if (place != nullptr &&
        (place->type == +kLibraryResource || (place->type == +kUrlResource && place->name != function.file)))
      function.library = place->name;
    functions.push_back(
        {function,
         {nullptr, whole_or_zero(column.cell(), UINT32_MAX), relevant.is_flagged() || relevant.cell() == 1},
         place != nullptr ? place->library : kNull});
  }
  return functions;
}

std::vector<ProcessedTables::Frames> ProcessedTables::add_frames(const RawThread& owner) {
  const std::vector<ListedFunction> functions = read_functions(owner);
  const std::vector<RawLibrary>& libraries = owner.libraries.empty() ? process_.libraries : owner.libraries;
  model::TableBuilder& tables = destination_.tables;
  CheckedRows row(owner.frames, "frameTable");
  const int function_column = row.column("func");
  const int subcategory = row.optional_column("subcategory");
  const FlaggedColumn depth(row, "inlineDepth", kIsInlined), address(row, "address", kHasAddress),
      own_library(row, "lib", kHasAddress), category(row, "category", kHasCategory),
      line(row, "line", kHasLine);
  const bool names_libraries = row.has("lib");
  std::vector<Frames> frames;
  while (row.next()) {
    auto [function, variant, library_cell] =
        functions[row.index(row[function_column], functions.size(), "func")];
    model::Frame frame{
        .function = 0,
        .line = static_cast<uint32_t>(whole_or_zero(line.cell(), UINT32_MAX)),
        .category = add_category(tables, process_.meta.categories, category.cell(), row[subcategory]),
        .inline_depth =
            depth.is_flagged() ? 1 : static_cast<uint32_t>(whole_or_zero(depth.cell(), UINT32_MAX))};
    Frames& named = frames.emplace_back();
    if (const RawLibrary* library =
            listed_at(libraries, names_libraries ? own_library.cell() : library_cell)) {
      frame.offset = whole_or_zero(address.cell(), 0x1p53);
      frame.library = tables.library({library->name, library->path, library->build_id, frame.offset + 1});
      if (function.origin().empty()) function.library = library->name;
      function.lacks_symbol = function.name.starts_with("0x");
      if (function.lacks_symbol && frame.offset != 0) named = addresses_.at_offset(frame);
    } else if (!function.library.empty()) {
      frame.library = tables.library({function.library, function.library});
    }
    if (!named.empty()) continue;
    frame.function = tables.function(function, variant);
    named = {tables.frame(frame)};
  }
  return frames;
}

void ProcessedTables::read_stacks(const RawThread& owner) {
  const std::vector<Frames> frames = add_frames(owner);
  CheckedRows row(owner.stacks, "stackTable");
  const bool has_offsets = row.has("prefixOffset");
  const int prefix_column = row.column(has_offsets ? "prefixOffset" : "prefix");
  const int frame_column = row.column("frame");
  std::vector<uint32_t> depths;
  stacks_.clear();
  while (row.next()) {
    const double cell = row[prefix_column];
    uint32_t stack = kNone;
    uint32_t depth = 0;
    if (has_offsets ? cell != 0 : !std::isnan(cell)) {
      const uint32_t prefix =
          row.index(has_offsets ? stacks_.size() - cell : cell, owner.stacks.rows.size(), "prefix");
      if (prefix >= stacks_.size())
        row.reject("its prefix does not come before it: the stacks are cyclic or out of order");
      stack = stacks_[prefix];
      depth = depths[prefix];
    }
    const Frames& added = frames[row.index(row[frame_column], frames.size(), "frame")];
    depths.push_back(depth + added.size());
    if (depths.back() > json::kMaxStackDepth)
      row.reject(fmt::format("the stack is deeper than the limit of {} frames", json::kMaxStackDepth));
    for (const uint32_t frame : added) stack = destination_.add_stack(stack, frame);
    stacks_.push_back(stack);
  }
}

}  // namespace gyre::gecko
