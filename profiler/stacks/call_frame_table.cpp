#include "profiler/stacks/call_frame_table.h"

#include <dwarf.h>

#include "platform/elf/eh_frame_header.h"
#include "profiler/stacks/dwarf_formula.h"

namespace gyre::stacks {
namespace {

using cpu::Formula;
using cpu::FrameRule;
using symbols::Bytes;
using symbols::load;

using DwarfFrame = std::unique_ptr<Dwarf_Frame, decltype(&std::free)>;

DwarfFrame frame_at(Dwarf_CFI* table, uint64_t address) {
  Dwarf_Frame* frame = nullptr;
  return {dwarf_cfi_addrframe(table, address, &frame) == 0 ? frame : nullptr, std::free};
}

template <class Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The linker leaves the entries of the functions that it has dropped in .debug_frame, at address 0. A long
// one would cover the code that really is at the start of a position-independent file, so they are made
// empty.
void disarm_dropped_entries(const Bytes& table) {
  struct Entry {
    uint32_t length;
    uint32_t common_entry;
    uint64_t start;
    uint64_t size;
  };
  for (size_t offset = 0; const auto entry = load<Entry>(table.view(), offset);) {
    if (entry->common_entry != UINT32_MAX && entry->start == 0)
      std::memset(table.data() + offset + offsetof(Entry, size), 0, sizeof entry->size);
    offset += sizeof entry->length + entry->length;
  }
}

}  // namespace

// Given the file itself, libdw would map it, or read and inflate all its debug sections.
CallFrameTable::CallFrameTable(uint16_t machine, std::initializer_list<Section> sections)
    : image_(sizeof(Elf64_Ehdr), '\0') {
  std::vector<Elf64_Shdr> headers(1);
  std::string names(1, '\0');
  const auto append = [&](std::string_view contents) {
    const size_t offset = (image_.size() + 7) / 8 * 8;
    image_.resize(offset);
    image_ += contents;
    return offset;
  };
  const auto add = [&](const Section& section, uint32_t type) {
    Elf64_Shdr& header = headers.emplace_back();
    header.sh_name = type == SHT_STRTAB ? 0 : names.size();
    header.sh_type = type;
    header.sh_addr = section.address;
    header.sh_offset = append(section.contents);
    header.sh_size = section.contents.size();
  };
  size_t size = 1024;  // for the headers and names
  for (const Section& section : sections) size += section.contents.size();
  image_.reserve(size);
  for (const Section& section : sections) {
    if (section.contents.empty()) continue;
    add(section, SHT_PROGBITS);
    names.append(section.name).push_back('\0');
  }
  add({"", 0, names}, SHT_STRTAB);

  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_ident[EI_CLASS] = ELFCLASS64;
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_ident[EI_VERSION] = header.e_version = EV_CURRENT;
  header.e_type = ET_DYN;
  header.e_machine = machine;
  header.e_shoff =
      append({reinterpret_cast<const char*>(headers.data()), headers.size() * sizeof headers[0]});
  header.e_shentsize = sizeof headers[0];
  header.e_shnum = headers.size();
  header.e_shstrndx = headers.size() - 1;
  image_.replace(0, sizeof header, bytes_of(header));
  elf_.reset(elf_memory(image_.data(), image_.size()));
}

std::unique_ptr<CallFrameTable> CallFrameTable::of_eh_frame(const symbols::ElfFile& elf) {
  const Elf64_Phdr* segment = elf.segment(PT_GNU_EH_FRAME);
  const uint64_t index_address = segment == nullptr ? 0 : segment->p_vaddr;
  Bytes index = segment == nullptr ? Bytes() : elf.read_address(index_address, segment->p_filesz);
  const auto header = load<EhFrameHeader>(index.view());
  if (!header || !header->is_searchable()) index = {};
  uint64_t address = 0;
  Bytes entries;
  if (const Elf64_Shdr* section = elf.section(".eh_frame")) {
    address = section->sh_addr;
    entries = elf.read_section(section);
  } else if (!index.empty()) {
    // With no section headers, only the index tells where the table is, and nothing tells where it ends.
    address = index_address + offsetof(EhFrameHeader, frames) + header->frames;
    entries = elf.read_address(address, UINT64_MAX);
  }
  if (entries.empty()) return nullptr;
  std::unique_ptr<CallFrameTable> table(new CallFrameTable(
      elf.machine(),
      {{".eh_frame_hdr", index_address, index.view()}, {".eh_frame", address, entries.view()}}));
  table->own_table_.reset(table->table_ = dwarf_getcfi_elf(table->elf_.get()));
  return table->table_ == nullptr ? nullptr : std::move(table);
}

std::unique_ptr<CallFrameTable> CallFrameTable::of_debug_frame(const symbols::ElfFile& elf) {
  const Elf64_Shdr* section = elf.section(".debug_frame");
  const Bytes entries = elf.read_section(section != nullptr ? section : elf.section(".zdebug_frame"));
  if (entries.empty()) return nullptr;
  disarm_dropped_entries(entries);
  std::unique_ptr<CallFrameTable> table(
      new CallFrameTable(elf.machine(), {{".debug_frame", 0, entries.view()}}));
  table->dwarf_.reset(dwarf_begin_elf(table->elf_.get(), DWARF_C_READ, nullptr));
  table->table_ = dwarf_getcfi(table->dwarf_.get());
  return table->table_ == nullptr ? nullptr : std::move(table);
}

std::optional<FrameRule> CallFrameTable::rule_at(uint64_t address) const {
  const DwarfFrame frame = frame_at(table_, address);
  bool is_signal = false;
  const int return_column = dwarf_frame_info(frame.get(), nullptr, nullptr, &is_signal);
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (return_column < 0 || dwarf_frame_cfa(frame.get(), &operations, &count) != 0) return std::nullopt;
  FrameRule rule{is_signal ? FrameRule::kInterruption : FrameRule::kCall,
                 formula_of_value({operations, count}, address)};
  Dwarf_Op room[3];
  if (dwarf_frame_register(frame.get(), return_column, room, &operations, &count) != 0) return std::nullopt;
  if (count == 0 && operations != nullptr) return FrameRule{.kind = FrameRule::kRoot};  // it is undefined
  const bool is_in_register = count == 0 && return_column < cpu::Registers::kIp;
  rule.return_address = is_in_register ? Formula::sum(static_cast<int8_t>(return_column), 0)
                                       : formula_of_location({operations, count}, address);
  if (rule.base.base == Formula::kNone || rule.return_address.base == Formula::kNone) return std::nullopt;
  // libdw calls some registers undefined which the function has merely not saved. They keep their values.
  for (int8_t number = 0; number < cpu::Registers::kCount; ++number) {
    if (number == return_column || dwarf_frame_register(frame.get(), number, room, &operations, &count) != 0)
      continue;
    const Formula formula = formula_of_location({operations, count}, address);
    if (count != 0 && (number != cpu::Registers::kSp || formula != Formula::sum(Formula::kFrameBase, 0)))
      rule.restored.emplace_back(number, formula);
  }
  return rule;
}

bool CallFrameTable::has_row_at(uint64_t address) const {
  Dwarf_Addr start = 0;
  return dwarf_frame_info(frame_at(table_, address).get(), &start, nullptr, nullptr) >= 0 && start == address;
}

}  // namespace gyre::stacks
