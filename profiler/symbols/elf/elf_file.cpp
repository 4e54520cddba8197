#include "profiler/symbols/elf/elf_file.h"

#include <absl/strings/escaping.h>
#include <gelf.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>

#include "platform/cpu/architecture.h"
#include "platform/process/proc.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::symbols {
namespace {

constexpr uint32_t kZstdCompression = 2;  // ELFCOMPRESS_ZSTD, which glibc 2.36 lacks
constexpr uint64_t kMaxExpansion = 1032;  // the most that deflate can do
constexpr uint64_t kMaxHeaders = 1 << 18;
constexpr uint64_t kMaxHeaderOffset = 256 << 20;
constexpr uint64_t kMaxRemoteRead = 256 << 20;
constexpr uint64_t kLargeSection = 8 << 20;

Bytes decompress(uint32_t method, std::string_view packed, uint64_t size) {
  if (size / kMaxExpansion > packed.size()) return {};
  Bytes plain(size);
  bool whole = false;
  if (method == ELFCOMPRESS_ZLIB) {
    const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
        libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    whole = inflater && libdeflate_zlib_decompress(inflater.get(), packed.data(), packed.size(), plain.data(),
                                                   plain.size(), nullptr) == LIBDEFLATE_SUCCESS;
  } else if (method == kZstdCompression) {
    whole = ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) == size;
  }
  return whole ? std::move(plain) : Bytes();
}

[[maybe_unused]] const unsigned libelf_version =
    elf_version(EV_CURRENT);  // libelf refuses all work before this

}  // namespace

std::unique_ptr<ElfFile> ElfFile::open(UniqueFd file) {
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  std::unique_ptr<ElfFile> elf(new ElfFile);
  elf->file_ = std::move(file);
  elf->size_ = status.st_size;
  elf->modified_ = status.st_mtim;
  // Not mapped, since a file that is cut short meanwhile would bring SIGBUS.
  return elf->suits_libelf() && elf->read_headers(elf_begin(elf->descriptor(), ELF_C_READ, nullptr))
             ? std::move(elf)
             : nullptr;
}

std::unique_ptr<ElfFile> ElfFile::from_image(std::vector<char> image, uint64_t loaded_at) {
  std::unique_ptr<ElfFile> elf(new ElfFile);
  elf->size_ = image.size();
  elf->image_ = std::move(image);
  elf->loaded_at_ = loaded_at;
  return elf->suits_libelf() && elf->read_headers(elf_memory(elf->image_.data(), elf->size_)) ? std::move(elf)
                                                                                              : nullptr;
}

std::unique_ptr<ElfFile> ElfFile::in_process(pid_t tid, uint64_t loaded_at) {
  Elf64_Ehdr header{};
  proc::read_memory(tid, loaded_at, {reinterpret_cast<char*>(&header), sizeof header});
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phoff > kMaxHeaderOffset) return nullptr;
  std::vector<char> headers(header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
  proc::read_memory(tid, loaded_at, headers);
  auto elf = from_image(std::move(headers), loaded_at);
  if (elf) elf->tid_ = tid;
  return elf;
}

// libelf takes memory for as many sections as a file claims, which in a sparse one can be billions.
bool ElfFile::suits_libelf() const {
  const auto header = load<Elf64_Ehdr>(read(0, sizeof(Elf64_Ehdr)).view());
  if (!header || header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
    return false;
  if (header->e_shoff == 0 || (header->e_shnum != 0 && header->e_phnum != PN_XNUM)) return true;
  const auto counts = load<Elf64_Shdr>(read(header->e_shoff, sizeof(Elf64_Shdr)).view());
  return !counts || (counts->sh_size <= kMaxHeaders && counts->sh_info <= kMaxHeaders);
}

// Takes `handle` over.
bool ElfFile::read_headers(Elf* handle) {
  const std::unique_ptr<Elf, decltype(&elf_end)> owner(handle, elf_end);
  GElf_Ehdr header;
  if (gelf_getehdr(handle, &header) == nullptr) return false;
  machine_ = header.e_machine;
  entry_point_ = header.e_entry;
  for (GElf_Phdr next; gelf_getphdr(handle, segments_.size(), &next) != nullptr;) segments_.push_back(next);
  for (GElf_Shdr next; gelf_getshdr(elf_getscn(handle, sections_.size()), &next) != nullptr;)
    sections_.push_back(next);
  if (size_t names = 0; elf_getshdrstrndx(handle, &names) == 0 && names < sections_.size() &&
                        sections_[names].sh_type == SHT_STRTAB)
    names_ = read(sections_[names].sh_offset, sections_[names].sh_size);
  for (const Elf64_Phdr& notes : segments_) {
    if (notes.p_type == PT_NOTE) find_build_id(handle, notes.p_offset, notes.p_filesz, notes.p_align);
  }
  if (const Elf64_Shdr* notes = section(".note.gnu.build-id"))
    find_build_id(handle, notes->sh_offset, notes->sh_size, notes->sh_addralign);
  return true;
}

void ElfFile::find_build_id(Elf* handle, uint64_t offset, uint64_t size, uint64_t alignment) {
  if (!build_id_.empty()) return;
  Elf_Data* notes = elf_getdata_rawchunk(handle, offset, std::min(size, cpu::kMinPageSize),
                                         alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
  GElf_Nhdr note;
  for (size_t next = 0, name = 0, contents = 0;
       (next = gelf_getnote(notes, next, &note, &name, &contents)) != 0;) {
    const char* bytes = static_cast<const char*>(notes->d_buf);
    if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof "GNU" ||
        std::memcmp(bytes + name, "GNU", sizeof "GNU") != 0)
      continue;
    build_id_ = absl::BytesToHexString({bytes + contents, note.n_descsz});
    build_id_offset_ = offset + contents;
    return;
  }
}

bool ElfFile::unchanged() const {
  struct stat status {};
  if (fstat(file_.get(), &status) != 0 || static_cast<uint64_t>(status.st_size) != size_) return false;
  if (build_id_.empty()) {
    return status.st_mtim.tv_sec == modified_.tv_sec && status.st_mtim.tv_nsec == modified_.tv_nsec;
  }
  // The id is better evidence than the time, which `touch` changes and a quick rewrite does not.
  std::string id(build_id_.size() / 2, '\0');
  return read_at(file_.get(), build_id_offset_, id) && absl::BytesToHexString(id) == build_id_;
}

const Elf64_Shdr* ElfFile::section(std::string_view name) const {
  const auto all = sections();
  const auto found = std::ranges::find_if(all, [&](const Elf64_Shdr& section) {
    return section.sh_type != SHT_NOBITS && name_of(section) == name;
  });
  return found == all.end() ? nullptr : &*found;
}

const Elf64_Phdr* ElfFile::segment(uint32_t type) const {
  const auto all = segments();
  const auto found = std::ranges::find(all, type, &Elf64_Phdr::p_type);
  return found == all.end() ? nullptr : &*found;
}

const Elf64_Phdr* ElfFile::loaded_segment(uint64_t address) const {
  for (const Elf64_Phdr& segment : segments()) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) return &segment;
  }
  return nullptr;
}

uint64_t ElfFile::first_address() const {
  const Elf64_Phdr* first = segment(PT_LOAD);
  return first == nullptr ? 0 : first->p_vaddr & ~(cpu::kMinPageSize - 1);
}

uint64_t ElfFile::end_address() const {
  uint64_t end = 0;
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD) end = std::max(end, segment.p_vaddr + segment.p_memsz);
  }
  return end;
}

bool ElfFile::is_code(uint64_t address) const {
  const Elf64_Phdr* segment = loaded_segment(address);
  return segment != nullptr && (segment->p_flags & PF_X) != 0 && address >= sizeof(Elf64_Ehdr);
}

Bytes ElfFile::read(uint64_t offset, uint64_t size) const {
  if (size == 0 || !holds(offset, size)) return {};
  Bytes bytes(size);
  if (!file_) {
    std::copy_n(image_.data() + offset, bytes.size(), bytes.data());
    return bytes;
  }
  const bool read = read_at(file_.get(), offset, {bytes.data(), bytes.size()}) && unchanged();
  return read ? std::move(bytes) : Bytes();
}

Bytes ElfFile::read_address(uint64_t address, uint64_t size) const {
  const Elf64_Phdr* segment = loaded_segment(address);
  if (segment == nullptr) return {};
  const uint64_t skipped = address - segment->p_vaddr;
  size = std::min(size, segment->p_filesz - skipped);
  if (tid_ == 0) return read(segment->p_offset + skipped, size);
  Bytes bytes(std::min(size, kMaxRemoteRead));
  return proc::read_memory(tid_, bias() + address, {bytes.data(), bytes.size()}) == bytes.size()
             ? std::move(bytes)
             : Bytes();
}

Bytes ElfFile::read_section(const Elf64_Shdr* section) const {
  if (section == nullptr || section->sh_type == SHT_NOBITS) return {};
  Bytes stored = read(section->sh_offset, section->sh_size);
  if ((section->sh_flags & SHF_COMPRESSED) != 0) {
    const auto header = load<Elf64_Chdr>(stored.view());
    if (!header) return {};
    return decompress(header->ch_type, stored.view().substr(sizeof(Elf64_Chdr)), header->ch_size);
  }
  if (name_of(*section).starts_with(".zdebug")) {  // the older form: "ZLIB" and a big-endian size
    const auto size = load<uint64_t>(stored.view(), 4);
    return size ? decompress(ELFCOMPRESS_ZLIB, stored.view().substr(12), be64toh(*size)) : Bytes();
  }
  return stored;
}

SymbolList ElfFile::read_symbols(std::string_view section_name) const {
  const Elf64_Shdr* table = section(section_name);
  if (table == nullptr || table->sh_link >= sections_.size()) return {};
  return {read_section(table), read_section(&sections_[table->sh_link])};
}

Bytes ElfFile::map_large_section(const Elf64_Shdr* section) const {
  const bool suits = file_ && section != nullptr && (section->sh_flags & SHF_COMPRESSED) == 0 &&
                     section->sh_size >= kLargeSection && holds(section->sh_offset, section->sh_size);
  return suits ? Bytes::map(file_.get(), section->sh_offset, section->sh_size) : Bytes();
}

}  // namespace gyre::symbols
