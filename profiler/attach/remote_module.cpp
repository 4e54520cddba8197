#include "profiler/attach/remote_module.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "platform/x86_64/raw_syscall.h"
#include "platform/x86_64/relocations.h"

namespace gyre::attach {

// Tells which symbols to look at. Without a GNU hash table, that is all of them.
struct RemoteModule::HashTable {
  pid_t tid;
  uint64_t buckets = 0;
  uint32_t bucket_count = 0;
  uint32_t first_hashed = 0;
  uint32_t plain_count = 0;

  uint32_t end_of_chain(uint32_t symbol) const {
    if (symbol < first_hashed) return symbol;
    for (;; ++symbol) {
      const auto word =
          read_value<uint32_t>(tid, buckets + 4 * (uint64_t{bucket_count} + symbol - first_hashed));
      if (word == 0 || (word & 1) != 0) return symbol + 1;
    }
  }

  std::pair<uint32_t, uint32_t> candidates(std::string_view name) const {
    if (bucket_count == 0) return {0, plain_count};
    uint32_t hash = 5381;
    for (const unsigned char letter : name) hash = hash * 33 + letter;
    const auto first = read_value<uint32_t>(tid, buckets + uint64_t{4} * (hash % bucket_count));
    return {first, end_of_chain(first)};
  }

  uint32_t symbol_count() const {
    const auto firsts = read_array<uint32_t>(tid, buckets, bucket_count);
    return firsts.empty() ? plain_count : end_of_chain(std::ranges::max(firsts));
  }
};

std::optional<RemoteModule> RemoteModule::at(pid_t tid, const proc::Mapping& first) {
  const auto header = read_value<Elf64_Ehdr>(tid, first.start);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_machine != cpu::kElfMachine) {
    return std::nullopt;
  }
  RemoteModule module;
  module.tid_ = tid;
  module.path_ = first.path;
  module.segments_ = read_array<Elf64_Phdr>(tid, first.start + header.e_phoff, header.e_phnum);
  for (const Elf64_Phdr& segment : module.segments_) {
    if (segment.p_type != PT_LOAD) continue;
    if (module.extent_.end == 0) module.bias_ = first.start - (segment.p_vaddr - segment.p_offset);
    module.extent_ = {first.start, module.bias_ + segment.p_vaddr + segment.p_memsz};
  }
  if (const auto dynamic = std::ranges::find(module.segments_, PT_DYNAMIC, &Elf64_Phdr::p_type);
      dynamic != module.segments_.end()) {
    module.dynamic_ =
        read_array<Elf64_Dyn>(tid, module.bias_ + dynamic->p_vaddr, dynamic->p_memsz / sizeof(Elf64_Dyn));
  }
  return module;
}

uint64_t RemoteModule::table(int64_t tag) const {
  const auto entry = std::ranges::find(dynamic_, tag, &Elf64_Dyn::d_tag);
  if (entry == dynamic_.end()) return 0;
  // The loader adds the bias in place, where it can write.
  const uint64_t stored = entry->d_un.d_ptr;
  return tag == DT_STRSZ || (stored >= extent_.start && stored < extent_.end) ? stored : stored + bias_;
}

RemoteModule::HashTable RemoteModule::hash_table() const {
  const uint64_t gnu = table(DT_GNU_HASH);
  if (gnu == 0) return {.tid = tid_, .plain_count = read_value<uint32_t>(tid_, table(DT_HASH) + 4)};
  const auto [bucket_count, first_hashed, filter_words] = read_value<std::array<uint32_t, 3>>(tid_, gnu);
  return {tid_, gnu + 16 + uint64_t{8} * filter_words, bucket_count, first_hashed};
}

std::optional<Range> RemoteModule::find(std::string_view name) const {
  const auto [first, end] = hash_table().candidates(name);
  const uint64_t symbols = table(DT_SYMTAB) + first * sizeof(Elf64_Sym);
  for (const Elf64_Sym& symbol : read_array<Elf64_Sym>(tid_, symbols, end - first)) {
    if (symbol.st_shndx == SHN_UNDEF) continue;
    const auto text = read_array<char>(tid_, table(DT_STRTAB) + symbol.st_name, name.size() + 1);
    if (text.size() > name.size() && text.back() == '\0' && name == text.data())
      return Range{bias_ + symbol.st_value, bias_ + symbol.st_value + symbol.st_size};
  }
  return std::nullopt;
}

std::vector<RemoteModule::Symbol> RemoteModule::exported_functions() const {
  std::vector<char> names = read_array<char>(tid_, table(DT_STRTAB), table(DT_STRSZ));
  names.push_back('\0');
  std::vector<Symbol> functions;
  for (const Elf64_Sym& symbol : read_array<Elf64_Sym>(tid_, table(DT_SYMTAB), hash_table().symbol_count())) {
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC ||
        symbol.st_name >= names.size())
      continue;
    const uint64_t start = bias_ + symbol.st_value;
    functions.push_back({&names[symbol.st_name], {start, start + symbol.st_size}});
  }
  return functions;
}

std::vector<uint64_t> RemoteModule::function_starts() const {
  // The header of .eh_frame_hdr ends with a count. Each row is two offsets from the header.
  constexpr uint64_t kCountOffset = 8;
  const auto segment = std::ranges::find(segments_, PT_GNU_EH_FRAME, &Elf64_Phdr::p_type);
  if (segment == segments_.end()) return {};
  const uint64_t header = bias_ + segment->p_vaddr;
  const size_t count =
      std::min<size_t>(read_value<uint32_t>(tid_, header + kCountOffset), segment->p_memsz / 8);
  std::vector<uint64_t> starts;
  for (const auto& [start, rules] :
       read_array<std::array<int32_t, 2>>(tid_, header + kCountOffset + 4, count))
    starts.push_back(header + start);
  return starts;
}

Range RemoteModule::room_after_code() const {
  const auto round_up = [](uint64_t address, uint64_t unit) { return (address + unit - 1) / unit * unit; };
  Range room;
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_LOAD) continue;
    const uint64_t start = bias_ + segment.p_vaddr;
    if (start < room.end) room = {};  // another segment shares the page
    if ((segment.p_flags & PF_X) != 0)
      room = {round_up(start + segment.p_memsz, 8), round_up(start + segment.p_memsz, cpu::kPageSize)};
  }
  return room;
}

}  // namespace gyre::attach
