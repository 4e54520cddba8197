#include "profiler/symbols/go/go_table.h"

#include <algorithm>
#include <ranges>

#include "profiler/symbols/base/byte_cursor.h"

namespace gyre::symbols {
namespace {

constexpr size_t kMaxGoInlineDepth = 256;
constexpr uint32_t kInlineIndexTable = 2;   // PCDATA_InlTreeIndex
constexpr uint32_t kInlineTreeData = 3;     // FUNCDATA_InlTree
constexpr uint8_t kWritesStackPointer = 2;  // FuncFlagSPWrite

Bytes read_range(const ElfFile& elf, AddressRange range) {
  return elf.read_address(range.start, range.size());
}

}  // namespace

// What gyre needs of `_func` in Go's runtime/runtime2.go. A table is an offset in `values_`, or 0 for none.
struct GoTable::Record {
  uint32_t name = 0;
  uint32_t size_table = 0, file_table = 0, line_table = 0, inline_table = 0;
  uint32_t unit = 0;
  uint32_t first_line = 0;  // 0 before Go 1.20
  uint8_t flags = 0;        // 0 before Go 1.17
  std::optional<uint64_t> inline_tree;
};

GoTable::GoTable(const ElfFile& elf, const GoModule& module)
    : elf_(elf),
      format_(module.format),
      instruction_unit_(module.instruction_unit),
      count_(module.function_count),
      text_(module.text),
      names_(read_range(elf, module.names)),
      units_(read_range(elf, module.units)),
      files_(read_range(elf, module.files)),
      values_(read_range(elf, module.values)),
      // Later formats have offsets in the place of pointers.
      functions_((format_ == GoFormat::k116 ? read_relocated : read_range)(elf, module.functions)) {}

std::unique_ptr<GoTable> GoTable::read(const ElfFile& elf) {
  const auto module = find_go_module(elf);
  if (!module) return nullptr;
  std::unique_ptr<GoTable> table(new GoTable(elf, *module));
  if (table->count_ >= table->functions_.size() / (2 * sizeof(uint32_t))) return nullptr;
  if (module->format != GoFormat::k116) table->data_start_ = table->find_data_start(module->later_fields);
  for (uint64_t row = 0; row < table->count_; ++row) {
    const Function function = {.range = {}, .name = {}, .record = table->index_field(row, 1)};
    table->row_by_name_.try_emplace(table->record_of(function).name, row);
  }
  return table;
}

// A row of the index has where a function begins, and where its record is. One more row has the end.
uint64_t GoTable::index_field(uint64_t row, int column) const {
  const uint64_t field = 2 * row + column;
  return format_ == GoFormat::k116 ? load<uint64_t>(functions_.view(), field * 8).value_or(0)
                                   : load<uint32_t>(functions_.view(), field * 4).value_or(0);
}

uint64_t GoTable::entry_of(uint64_t row) const {
  return index_field(row, 0) + (format_ == GoFormat::k116 ? 0 : text_);
}

GoTable::Function GoTable::function_in_row(uint64_t row) const {
  Function function = {
      .range = {entry_of(row), entry_of(row + 1)}, .name = {}, .record = index_field(row, 1)};
  const Record record = record_of(function);
  function.name = names_.string_at(record.name);
  function.moves_stack = (record.flags & kWritesStackPointer) != 0;
  return function;
}

std::optional<GoTable::Function> GoTable::function_at(uint64_t address) const {
  uint64_t row = 0;
  for (uint64_t end = count_; end - row > 1;) {
    const uint64_t middle = row + (end - row) / 2;
    (entry_of(middle) <= address ? row : end) = middle;
  }
  const Function function = function_in_row(row);
  return function.range.contains(address) && !function.name.empty() ? std::optional(function) : std::nullopt;
}

std::optional<GoTable::Function> GoTable::function_named(std::string_view name) const {
  for (uint64_t row = 0; row < count_; ++row) {
    if (const Function function = function_in_row(row); function.name == name) return function;
  }
  return std::nullopt;
}

GoTable::Record GoTable::record_of(const Function& function) const {
  ByteCursor fields(functions_.view(), function.record);
  Record record;
  fields.skip(format_ == GoFormat::k116 ? 8 : 4);  // where the function begins
  record.name = fields.take<uint32_t>();
  fields.skip(8);  // the size of its arguments, and where it runs deferred calls
  record.size_table = fields.take<uint32_t>();
  record.file_table = fields.take<uint32_t>();
  record.line_table = fields.take<uint32_t>();
  const uint64_t table_count = fields.take<uint32_t>();
  record.unit = fields.take<uint32_t>();
  if (format_ == GoFormat::k120) record.first_line = fields.take<uint32_t>();
  fields.skip(1);  // a number for the runtime's special functions, which changes between releases
  record.flags = fields.take<uint8_t>();
  fields.skip(1);
  const uint8_t data_count = fields.take<uint8_t>();
  if (table_count <= kInlineIndexTable || data_count <= kInlineTreeData) return record;
  fields.skip(4 * kInlineIndexTable);
  record.inline_table = fields.take<uint32_t>();
  fields.skip(4 * (table_count - kInlineIndexTable - 1));
  if (format_ == GoFormat::k116) {
    fields.align(8);
    fields.skip(8 * kInlineTreeData);
    if (const auto address = fields.take<uint64_t>(); address != 0) record.inline_tree = address;
  } else {
    fields.skip(4 * kInlineTreeData);
    if (const auto offset = fields.take<uint32_t>(); offset != UINT32_MAX) record.inline_tree = offset;
  }
  return record;
}

// A table is a list of pairs: a change of the value, in zigzag form, and how many units of code have that
// value. The value starts at -1, and a later change of 0 ends the list.
std::optional<int32_t> GoTable::value_at(uint32_t table, uint64_t offset) const {
  if (table == 0) return std::nullopt;
  ByteCursor fields(values_.view(), table);
  uint32_t value = UINT32_MAX;
  for (uint64_t end = 0, pairs = 0; end <= offset; ++pairs) {
    const uint32_t change = fields.take_varint();
    if (change == 0 && pairs > 0) return std::nullopt;
    value += (change >> 1) ^ -(change & 1);
    end += fields.take_varint() * instruction_unit_;
  }
  return static_cast<int32_t>(value);
}

std::optional<int32_t> GoTable::frame_size(const Function& function, uint64_t address) const {
  return value_at(record_of(function).size_table, address - function.range.start);
}

// `inlinedCall` in Go's runtime.
std::optional<GoTable::InlinedCall> GoTable::inlined_call(const Record& record, uint64_t data_start,
                                                          int32_t index) const {
  if (!record.inline_tree) return std::nullopt;
  const bool has_first_line = format_ == GoFormat::k120;
  const uint64_t size = has_first_line ? 16 : 20;
  const Bytes bytes = elf_.read_address(data_start + *record.inline_tree + index * size, size);
  ByteCursor fields(bytes.view(), has_first_line ? 4 : 12);
  const InlinedCall call = {fields.take<uint32_t>(), fields.take<uint32_t>(), fields.take<uint32_t>()};
  const bool starts_a_name =
      call.name > 0 && *names_.string_at(call.name) != '\0' && *names_.string_at(call.name - 1) == '\0';
  return starts_a_name ? std::optional(call) : std::nullopt;
}

// The right candidate is the one from which the first few functions' inlined calls make sense.
uint64_t GoTable::find_data_start(const std::vector<uint64_t>& candidates) const {
  constexpr size_t kWitnesses = 8;
  std::vector<Function> witnesses;
  for (uint64_t row = 0; row < count_ && witnesses.size() < kWitnesses; ++row) {
    const Function function = {{entry_of(row), entry_of(row + 1)}, {}, false, index_field(row, 1)};
    if (record_of(function).inline_tree) witnesses.push_back(function);
  }
  const auto found = std::ranges::find_if(candidates, [&](uint64_t candidate) {
    return std::ranges::all_of(witnesses, [&](const Function& function) {
      const auto call = inlined_call(record_of(function), candidate, 0);
      return call && call->call_offset < function.range.size();
    });
  });
  return found == candidates.end() ? 0 : *found;
}

// Innermost first. The last is `function` itself.
std::vector<GoTable::Activation> GoTable::activations_at(const Function& function, uint64_t offset) const {
  const Record record = record_of(function);
  std::vector<Activation> activations;
  for (int32_t limit = INT32_MAX;;) {
    const auto file = value_at(record.file_table, offset);
    const auto file_name = file && *file >= 0
                               ? load<uint32_t>(units_.view(), 4 * (uint64_t{record.unit} + *file))
                               : std::nullopt;
    Activation activation = {
        record.name, record.first_line, files_.string_at(file_name.value_or(UINT32_MAX)),
        static_cast<uint32_t>(std::max(value_at(record.line_table, offset).value_or(0), 0))};
    const int32_t index = value_at(record.inline_table, offset).value_or(-1);
    if (index < 0) {
      activations.push_back(activation);
      return activations;
    }
    // A call comes after its caller in the tree. If the tree is damaged, no position can be trusted.
    const auto call = inlined_call(record, data_start_, index);
    if (!call || index >= limit || activations.size() == kMaxGoInlineDepth)
      return {{record.name, record.first_line, "", 0}};
    activation.name = call->name;
    activation.first_line = call->first_line;
    activations.push_back(activation);
    offset = call->call_offset;
    limit = index;
  }
}

std::vector<SourceFrame> GoTable::frames_at(const Function& function, uint64_t address) const {
  const std::vector<Activation> activations = activations_at(function, address - function.range.start);
  std::vector<SourceFrame> frames;
  for (const Activation& running : std::views::reverse(activations)) {
    // A function must read the same whether it was inlined or called, so a copy that stands by itself says
    // where it is defined.
    const auto row = row_by_name_.find(running.name);
    Activation start = {running.name, running.first_line, running.file, 0};
    if (frames.empty()) {
      start = activations_at(function, 0).back();
    } else if (row != row_by_name_.end()) {
      const Activation copy = activations_at(function_in_row(row->second), 0).back();
      if (copy.file != kGoWrapperFile) start = copy;
    }
    frames.push_back({.function = names_.string_at(running.name),
                      .file = std::string(start.file),
                      .function_line = start.first_line != 0 ? start.first_line : start.line,
                      .line = running.file == start.file ? running.line : 0});
  }
  // A wrapper has the name of the function that it calls, or nearly, and Go's own tracebacks leave it out.
  if (frames.size() > 1 && frames.front().file == kGoWrapperFile) frames.erase(frames.begin());
  return frames;
}

}  // namespace gyre::symbols
