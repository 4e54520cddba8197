#pragma once

#include <libelf.h>

#include <ctime>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/unique_fd.h"
#include "profiler/symbols/base/bytes.h"

namespace gyre::symbols {

struct SymbolList {
  Bytes entries;
  Bytes names;

  std::span<const Elf64_Sym> all() const { return entries.as<Elf64_Sym>(); }
  const char* name_of(const Elf64_Sym& symbol) const { return names.string_at(symbol.st_name); }
};

// The headers of a 64-bit ELF file, which libelf parses, and checked reads of the rest. Outside libgyre.so,
// all that reads ELF goes through this class. Contents do not come from libelf, which would keep all that it
// has read, and inflates with the slower zlib.
//
// The file may be cut short or overwritten at any moment. Every read gives a copy of its bytes as they
// were when it was opened, or nothing.
class ElfFile {
 public:
  // These return null for anything but ELF.
  static std::unique_ptr<ElfFile> open(UniqueFd file);
  // `loaded_at` is where a process had the image, if it was copied from one.
  static std::unique_ptr<ElfFile> from_image(std::vector<char> image, uint64_t loaded_at = 0);
  // Reads the memory of the process that `tid` belongs to. It has only segments, to be read by address.
  static std::unique_ptr<ElfFile> in_process(pid_t tid, uint64_t loaded_at);

  int descriptor() const { return file_.get(); }  // -1 for an image
  uint64_t size() const { return size_; }
  const std::string& build_id() const { return build_id_; }

  uint16_t machine() const { return machine_; }
  uint64_t entry_point() const { return entry_point_; }
  // Its addresses in the process, less those in the file.
  uint64_t bias() const { return loaded_at_ == 0 ? 0 : loaded_at_ - first_address(); }

  std::span<const Elf64_Phdr> segments() const { return segments_; }
  std::span<const Elf64_Shdr> sections() const { return sections_; }
  std::string_view name_of(const Elf64_Shdr& section) const { return names_.string_at(section.sh_name); }
  // Null unless the section has contents in this file.
  const Elf64_Shdr* section(std::string_view name) const;
  const Elf64_Phdr* segment(uint32_t type) const;

  uint64_t first_address() const;  // of the page at which loading begins
  uint64_t end_address() const;
  bool is_code(uint64_t address) const;

  Bytes read(uint64_t offset, uint64_t size) const;
  // As much of the range as lies in one loaded segment.
  Bytes read_address(uint64_t address, uint64_t size) const;
  // Decompressed if need be. Empty for null.
  Bytes read_section(const Elf64_Shdr* section) const;
  SymbolList read_symbols(std::string_view section_name) const;

  // For a section too large to copy; empty for any other. Check `unchanged` after using it.
  Bytes map_large_section(const Elf64_Shdr* section) const;
  bool unchanged() const;

 private:
  ElfFile() = default;

  const Elf64_Phdr* loaded_segment(uint64_t address) const;
  bool holds(uint64_t offset, uint64_t size) const { return offset <= size_ && size <= size_ - offset; }
  bool suits_libelf() const;
  bool read_headers(Elf* handle);
  void find_build_id(Elf* handle, uint64_t offset, uint64_t size, uint64_t alignment);

  UniqueFd file_;
  std::vector<char> image_;
  uint64_t size_ = 0;
  timespec modified_ = {};
  pid_t tid_ = 0;
  uint64_t loaded_at_ = 0;
  uint16_t machine_ = 0;
  uint64_t entry_point_ = 0;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_;
  Bytes names_;
  std::string build_id_;
  uint64_t build_id_offset_ = 0;
};

}  // namespace gyre::symbols
