#include "profiler/runtimes/hotspot/layout.h"

#include <algorithm>

namespace gyre::runtimes::hotspot {
namespace {

constexpr size_t kMostEntries = 4096;

struct Wanted {
  std::string_view owner, name;
  Field Layout::*field;
  bool is_needed = true;
};

// Some members have moved to another class, or have been replaced, so several rows may lead to one field.
constexpr Wanted kWanted[] = {
    {"Abstract_VM_Version", "_vm_major_version", &Layout::version},
    {"CodeCache", "_heaps", &Layout::heaps},
    {"Universe", "_collectedHeap", &Layout::collected_heap},
    {"CollectedHeap", "_total_collections", &Layout::collections},
    {"AbstractInterpreter", "_code", &Layout::interpreter},
    {"StubRoutines", "_call_stub_return_address", &Layout::call_stub_return},
    {"GrowableArrayBase", "_len", &Layout::array_length},
    {"GrowableArray<int>", "_data", &Layout::array_data},
    {"StubQueue", "_stub_buffer", &Layout::queue_buffer},
    {"StubQueue", "_buffer_limit", &Layout::queue_limit},
    {"CodeHeap", "_memory", &Layout::heap_memory},
    {"CodeHeap", "_segmap", &Layout::heap_segment_map},
    {"CodeHeap", "_log2_segment_size", &Layout::heap_segment_shift},
    {"VirtualSpace", "_low", &Layout::space_low},
    {"VirtualSpace", "_high", &Layout::space_high},
    {"VirtualSpace", "_high_boundary", &Layout::space_end},
    {"HeapBlock::Header", "_used", &Layout::block_used},
    {"CodeBlob", "_name", &Layout::blob_name},
    {"CodeBlob", "_size", &Layout::blob_size},
    {"CodeBlob", "_frame_size", &Layout::frame_size},
    {"CodeBlob", "_frame_complete_offset", &Layout::frame_complete},
    {"CodeBlob", "_code_begin", &Layout::code_begin, false},
    {"CodeBlob", "_code_offset", &Layout::code_offset, false},
    {"CodeBlob", "_data_offset", &Layout::data_offset, false},
    {"CodeBlob", "_mutable_data", &Layout::mutable_data, false},
    {"CodeBlob", "_relocation_size", &Layout::relocation_size, false},
    {"CompiledMethod", "_method", &Layout::method},
    {"nmethod", "_method", &Layout::method},
    {"nmethod", "_compile_id", &Layout::compile_id},
    {"nmethod", "_comp_level", &Layout::tier},
    {"nmethod", "_stub_offset", &Layout::stub_offset},
    {"nmethod", "_orig_pc_offset", &Layout::original_pc},
    {"nmethod", "_immutable_data", &Layout::immutable_data, false},
    {"CompiledMethod", "_scopes_data_begin", &Layout::scopes_begin, false},
    {"nmethod", "_scopes_data_offset", &Layout::scopes_offset, false},
    {"nmethod", "_scopes_pcs_offset", &Layout::places_offset},
    {"nmethod", "_dependencies_offset", &Layout::dependencies_offset, false},
    {"nmethod", "_metadata_offset", &Layout::metadata_offset, false},
    {"Method", "_constMethod", &Layout::const_method},
    {"ConstMethod", "_constants", &Layout::constants},
    {"ConstMethod", "_name_index", &Layout::name_index},
    {"ConstMethod", "_code_size", &Layout::code_size},
    {"ConstMethod", "_flags", &Layout::flags},
    {"ConstMethod", "_flags._flags", &Layout::flags},
    {"ConstantPool", "_pool_holder", &Layout::holder},
    {"ConstantPool", "_source_file_name_index", &Layout::source_index},
    {"Klass", "_name", &Layout::class_name},
    {"Symbol", "_length", &Layout::symbol_length},
    {"Symbol", "_body", &Layout::symbol_body},
};

// A copy of a short string in the module's constants, which other constants follow.
class Name {
 public:
  Name(uintptr_t pointer, Memory& memory) { memory.read(memory.at(pointer), text_); }
  operator std::string_view() const {
    return {text_, static_cast<size_t>(std::ranges::find(text_, '\0') - text_)};
  }

 private:
  char text_[32] = {};
};

uint8_t size_of(std::string_view type) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, type) > 0;
  };
  if (is_one_of({"bool", "u1", "CompLevel"})) return 1;
  if (is_one_of({"u2", "int16_t", "uint16_t", "unsigned short"})) return 2;
  return is_one_of({"int", "unsigned int", "u4", "uint", "uint32_t"}) ? 4 : 8;
}

void read_fields(const Tables& tables, Memory& memory, Layout& layout) {
  uintptr_t entry = memory.at(tables.fields);
  for (size_t count = 0; count < kMostEntries; ++count, entry += memory.at(tables.field_stride)) {
    const auto member = [&](uintptr_t offset_variable) { return entry + memory.at(offset_variable); };
    if (memory.at(member(tables.field_owner)) == 0) return;
    const Name owner(member(tables.field_owner), memory);
    if (std::ranges::count(kWanted, std::string_view(owner), &Wanted::owner) == 0) continue;
    const Name name(member(tables.field_name), memory);
    const auto is_this = [&](const Wanted& each) { return each.owner == owner && each.name == name; };
    if (const Wanted* wanted = std::ranges::find_if(kWanted, is_this); wanted != std::end(kWanted)) {
      const bool is_static = memory.at<int32_t>(member(tables.field_is_static)) != 0;
      layout.*wanted->field = {memory.at(member(is_static ? tables.field_address : tables.field_offset)),
                               size_of(Name(member(tables.field_type), memory))};
    }
  }
}

size_t size_of_type(const Tables& tables, std::string_view type, Memory& memory) {
  uintptr_t entry = memory.at(tables.types);
  for (size_t count = 0; count < kMostEntries; ++count, entry += memory.at(tables.type_stride)) {
    const uintptr_t name = entry + memory.at(tables.type_name);
    if (memory.at(name) == 0) break;
    if (Name(name, memory) == type) return memory.at(entry + memory.at(tables.type_size));
  }
  return 0;
}

}  // namespace

std::optional<Tables> find_tables(const Host& host) {
  if (!host.find("gHotSpotVMStructs")) return std::nullopt;
  const auto at = [&](const char* symbol) { return host.find(symbol).value_or(Range()).start; };
  return Tables{at("gHotSpotVMStructs"),
                at("gHotSpotVMTypes"),
                at("gHotSpotVMStructEntryArrayStride"),
                at("gHotSpotVMStructEntryTypeNameOffset"),
                at("gHotSpotVMStructEntryFieldNameOffset"),
                at("gHotSpotVMStructEntryTypeStringOffset"),
                at("gHotSpotVMStructEntryIsStaticOffset"),
                at("gHotSpotVMStructEntryOffsetOffset"),
                at("gHotSpotVMStructEntryAddressOffset"),
                at("gHotSpotVMTypeEntryArrayStride"),
                at("gHotSpotVMTypeEntryTypeNameOffset"),
                at("gHotSpotVMTypeEntrySizeOffset")};
}

bool read_layout(const Tables& tables, Memory& memory, Layout& layout) {
  read_fields(tables, memory, layout);
  layout.const_method_size = size_of_type(tables, "ConstMethod", memory);
  layout.pool_size = size_of_type(tables, "ConstantPool", memory);
  layout.block_header_size = size_of_type(tables, "HeapBlock", memory);
  const bool has_scopes =
      layout.immutable_data
          ? layout.scopes_offset && (layout.mutable_data ? layout.relocation_size : layout.metadata_offset)
          : layout.scopes_begin && layout.dependencies_offset && layout.metadata_offset;
  return has_scopes && (layout.code_begin || layout.code_offset) && layout.const_method_size != 0 &&
         layout.pool_size != 0 && layout.block_header_size != 0 &&
         std::ranges::all_of(kWanted,
                             [&](const Wanted& each) { return !each.is_needed || layout.*each.field; });
}

}  // namespace gyre::runtimes::hotspot
