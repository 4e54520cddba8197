#pragma once

#include <elf.h>

#include <ctime>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/unique_fd.h"
#include "profiler/symbols/base/bytes.h"

namespace gyre::symbols {

// The headers of a 64-bit ELF file, and checked reads of the rest.
//
// The file may be cut short or overwritten at any moment. Every read gives a copy of its bytes as they
// were when it was opened, or nothing.
class ElfFile {
 public:
  // These return null for anything but ELF.
  static std::unique_ptr<ElfFile> open(UniqueFd file);
  static std::unique_ptr<ElfFile> from_image(std::vector<char> image);

  int descriptor() const { return file_.get(); }  // -1 for an image
  uint64_t size() const { return size_; }
  const std::string& build_id() const { return build_id_; }

  std::span<const Elf64_Shdr> sections() const { return sections_.as<Elf64_Shdr>(); }
  std::string_view name_of(const Elf64_Shdr& section) const { return names_.string_at(section.sh_name); }
  // Null unless the section has contents in this file.
  const Elf64_Shdr* section(std::string_view name) const;
  const Elf64_Phdr* segment(uint32_t type) const;

  uint64_t first_address() const;  // of the page at which loading begins
  bool is_code(uint64_t address) const;
  // A value from the dynamic section, or 0.
  uint64_t dynamic_value(int64_t tag) const;

  Bytes read(uint64_t offset, uint64_t size) const;
  // As much of the range as lies in one loaded segment.
  Bytes read_address(uint64_t address, uint64_t size) const;
  // Decompressed if need be. Empty for null.
  Bytes read_section(const Elf64_Shdr* section) const;

  // For a section too large to copy; empty for any other. Check `unchanged` after using it.
  Bytes map_large_section(const Elf64_Shdr* section) const;
  bool unchanged() const;

 private:
  ElfFile() = default;

  std::span<const Elf64_Phdr> segments() const { return segments_.as<Elf64_Phdr>(); }
  const Elf64_Phdr* loaded_segment(uint64_t address) const;
  bool holds(uint64_t offset, uint64_t size) const { return offset <= size_ && size <= size_ - offset; }
  bool read_headers();
  void read_section_headers(const Elf64_Ehdr& header);
  void find_build_id(uint64_t offset, uint64_t size, uint64_t alignment);

  UniqueFd file_;
  std::vector<char> image_;
  uint64_t size_ = 0;
  timespec modified_ = {};
  Bytes segments_;
  Bytes sections_;
  Bytes names_;
  std::string build_id_;
  uint64_t build_id_offset_ = 0;
};

}  // namespace gyre::symbols
