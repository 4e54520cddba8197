#include "profiler/symbols/go/go_module.h"

#include "platform/cpu/relocations.h"

namespace gyre::symbols {
namespace {

// The start of the function table: `pcHeader` in Go's runtime/symtab.go.
struct GoTableHeader {
  uint32_t magic;
  uint16_t padding;
  uint8_t instruction_size;
  uint8_t pointer_size;
  uint64_t function_count;
};
constexpr uint64_t kMaxGoHeaderSize = 256;

struct GoSlice {
  uint64_t start;
  uint64_t length;
  uint64_t capacity;

  AddressRange range(uint64_t element_size = 1) const { return {start, start + length * element_size}; }
};

// The start of `moduledata`, which has been the same since Go 1.16.
struct GoModuleData {
  uint64_t header;
  GoSlice names, units, files, values, functions, index;
  uint64_t buckets;
  uint64_t first_code, last_code;
  uint64_t text, text_end;
  uint64_t later_fields[24];
};

std::optional<GoFormat> go_format_of(uint32_t magic) {
  if (magic == 0xfffffffa) return GoFormat::k116;
  if (magic == 0xfffffff0) return GoFormat::k118;
  if (magic == 0xfffffff1) return GoFormat::k120;
  return std::nullopt;
}

// The pointers must fit each other and the header. So a Go program that this one only has as data, which
// is linked for other addresses, is not taken for it.
std::optional<GoModule> as_go_module(const ElfFile& elf, const GoModuleData& data) {
  if (data.names.start <= data.header || data.names.start - data.header > kMaxGoHeaderSize)
    return std::nullopt;
  for (const GoSlice& slice : {data.names, data.units, data.files, data.values, data.functions, data.index}) {
    if (slice.length == 0 || slice.length != slice.capacity) return std::nullopt;
  }
  const auto header = load<GoTableHeader>(elf.read_address(data.header, sizeof(GoTableHeader)).view());
  const auto format = header ? go_format_of(header->magic) : std::nullopt;
  if (!format || header->instruction_size == 0 || header->pointer_size != sizeof(uint64_t) ||
      header->function_count + 1 != data.index.length || data.index.start != data.functions.start ||
      !elf.is_code(data.text)) {
    return std::nullopt;
  }
  return GoModule{.format = *format,
                  .instruction_unit = header->instruction_size,
                  .names = data.names.range(),
                  .units = data.units.range(sizeof(uint32_t)),
                  .files = data.files.range(),
                  .values = data.values.range(),
                  .functions = data.functions.range(),
                  .function_count = header->function_count,
                  .text = data.text,
                  .later_fields = {std::begin(data.later_fields), std::end(data.later_fields)}};
}

// Where `moduledata` may be. A file that has section headers and no Go code needs no search.
std::vector<AddressRange> places_of_module_data(const ElfFile& elf) {
  for (const char* name : {".go.module", ".noptrdata"}) {
    if (const Elf64_Shdr* section = elf.section(name))
      return {{section->sh_addr, section->sh_addr + section->sh_size}};
  }
  std::vector<AddressRange> places;
  if (elf.section(".text") != nullptr) return places;
  for (const Elf64_Phdr& segment : elf.segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
      places.push_back({segment.p_vaddr, segment.p_vaddr + segment.p_filesz});
  }
  constexpr size_t kMostPlaces = 4;  // linkers make one or two, and a damaged file may have thousands
  places.resize(std::min(places.size(), kMostPlaces));
  return places;
}

AddressRange relocation_table(const ElfFile& elf) {
  const Elf64_Phdr* segment = elf.segment(PT_DYNAMIC);
  if (segment == nullptr) return {};
  uint64_t start = 0;
  uint64_t size = 0;
  const Bytes entries = elf.read_address(segment->p_vaddr, segment->p_filesz);
  for (const Elf64_Dyn& entry : entries.as<Elf64_Dyn>()) {
    if (entry.d_tag == DT_NULL) break;
    // In an image of a process's memory, the loader has added the bias.
    if (entry.d_tag == DT_RELA) start = entry.d_un.d_ptr - (entry.d_un.d_ptr < elf.bias() ? 0 : elf.bias());
    if (entry.d_tag == DT_RELASZ) size = entry.d_un.d_val;
  }
  return {start, start + size};
}

}  // namespace

Bytes read_relocated(const ElfFile& elf, AddressRange range) {
  constexpr uint64_t kChunk = 4096 * sizeof(Elf64_Rela);
  Bytes bytes = elf.read_address(range.start, range.size());
  if (bytes.size() != range.size() || bytes.size() < sizeof(uint64_t)) return {};
  const AddressRange table = relocation_table(elf);
  for (uint64_t next = table.start; next < table.end; next += kChunk) {
    const Bytes chunk = elf.read_address(next, std::min(kChunk, table.end - next));
    for (const Elf64_Rela& relocation : chunk.as<Elf64_Rela>()) {
      const uint64_t offset = relocation.r_offset - range.start;
      if (cpu::is_relative(relocation) && offset <= bytes.size() - sizeof(uint64_t))
        std::memcpy(bytes.data() + offset, &relocation.r_addend, sizeof(uint64_t));
    }
    if (chunk.size() < kChunk) break;
  }
  return bytes;
}

std::optional<GoModule> find_go_module(const ElfFile& elf) {
  for (const AddressRange place : places_of_module_data(elf)) {
    const Bytes bytes = read_relocated(elf, place);
    for (size_t offset = -place.start % alignof(GoModuleData);
         const auto data = load<GoModuleData>(bytes.view(), offset); offset += alignof(GoModuleData)) {
      if (auto module = as_go_module(elf, *data)) return module;
    }
  }
  return std::nullopt;
}

bool is_go_without_cgo(const ElfFile& elf) {
  using std::string_view_literals::operator""sv;
  const auto module = find_go_module(elf);
  if (!module) return false;
  const Bytes names = elf.read_address(module->names.start, module->names.size());
  return !names.empty() && names.view().find("\0crosscall2\0"sv) == std::string_view::npos;
}

}  // namespace gyre::symbols
