#include "profiler/symbols/elf/elf_file.h"

#include <absl/strings/escaping.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <zstd.h>

#include <algorithm>

#include "profiler/symbols/base/regular_file.h"

namespace gyre::symbols {
namespace {

constexpr uint32_t kZstdCompression = 2;  // ELFCOMPRESS_ZSTD, which glibc 2.36 lacks
constexpr uint64_t kMaxExpansion = 1032;  // the most that deflate can do
constexpr uint64_t kMaxHeaderTable = 1 << 20;
constexpr uint64_t kLargeSection = 8 << 20;
constexpr uint64_t kPageSize = 4096;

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

uint64_t align_up(uint64_t value, uint64_t alignment) { return (value + alignment - 1) & ~(alignment - 1); }

}  // namespace

std::unique_ptr<ElfFile> ElfFile::open(UniqueFd file) {
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
  std::unique_ptr<ElfFile> elf(new ElfFile);
  elf->file_ = std::move(file);
  elf->size_ = status.st_size;
  elf->modified_ = status.st_mtim;
  return elf->read_headers() ? std::move(elf) : nullptr;
}

std::unique_ptr<ElfFile> ElfFile::from_image(std::vector<char> image) {
  std::unique_ptr<ElfFile> elf(new ElfFile);
  elf->size_ = image.size();
  elf->image_ = std::move(image);
  return elf->read_headers() ? std::move(elf) : nullptr;
}

bool ElfFile::read_headers() {
  const auto header = load<Elf64_Ehdr>(read(0, sizeof(Elf64_Ehdr)).view());
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB) {
    return false;
  }
  segments_ = read(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
  read_section_headers(*header);
  for (const Elf64_Phdr& notes : segments()) {
    if (notes.p_type == PT_NOTE) find_build_id(notes.p_offset, notes.p_filesz, notes.p_align);
  }
  if (const Elf64_Shdr* notes = section(".note.gnu.build-id")) {
    find_build_id(notes->sh_offset, notes->sh_size, notes->sh_addralign);
  }
  return true;
}

void ElfFile::read_section_headers(const Elf64_Ehdr& header) {
  if (header.e_shoff == 0) return;
  sections_ = read(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  if (header.e_shstrndx >= sections().size()) return;
  const Elf64_Shdr& names = sections()[header.e_shstrndx];
  if (names.sh_type == SHT_STRTAB) names_ = read(names.sh_offset, names.sh_size);
}

void ElfFile::find_build_id(uint64_t offset, uint64_t size, uint64_t alignment) {
  if (!build_id_.empty()) return;
  const Bytes notes = read(offset, std::min(size, kPageSize));
  const uint64_t step = alignment == 8 ? 8 : 4;
  uint64_t position = 0;
  while (const auto note = load<Elf64_Nhdr>(notes.view(), position)) {
    const uint64_t name = position + sizeof(Elf64_Nhdr);
    const uint64_t contents = align_up(name + note->n_namesz, step);
    if (contents + note->n_descsz > notes.size()) return;
    if (note->n_type == NT_GNU_BUILD_ID && notes.string_at(name) == std::string_view("GNU")) {
      build_id_ = absl::BytesToHexString({notes.data() + contents, note->n_descsz});
      build_id_offset_ = offset + contents;
      return;
    }
    position = align_up(contents + note->n_descsz, step);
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
  return first == nullptr ? 0 : first->p_vaddr & ~(kPageSize - 1);
}

bool ElfFile::is_code(uint64_t address) const {
  const Elf64_Phdr* segment = loaded_segment(address);
  return segment != nullptr && (segment->p_flags & PF_X) != 0 && address >= sizeof(Elf64_Ehdr);
}

uint64_t ElfFile::dynamic_value(int64_t tag) const {
  const Elf64_Phdr* dynamic = segment(PT_DYNAMIC);
  if (dynamic == nullptr) return 0;
  const Bytes entries = read(dynamic->p_offset, std::min(dynamic->p_filesz, kMaxHeaderTable));
  for (const Elf64_Dyn& entry : entries.as<Elf64_Dyn>()) {
    if (entry.d_tag == tag) return entry.d_un.d_val;
    if (entry.d_tag == DT_NULL) break;
  }
  return 0;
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
  return read(segment->p_offset + skipped, std::min(size, segment->p_filesz - skipped));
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

Bytes ElfFile::map_large_section(const Elf64_Shdr* section) const {
  const bool suits = file_ && section != nullptr && (section->sh_flags & SHF_COMPRESSED) == 0 &&
                     section->sh_size >= kLargeSection && holds(section->sh_offset, section->sh_size);
  return suits ? Bytes::map(file_.get(), section->sh_offset, section->sh_size) : Bytes();
}

}  // namespace gyre::symbols
