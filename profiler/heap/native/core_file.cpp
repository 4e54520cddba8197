#include "profiler/heap/native/core_file.h"

#include <sys/mman.h>
#include <sys/procfs.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "platform/cpu/relocations.h"
#include "platform/error.h"
#include "platform/io/input_file.h"
#include "platform/text.h"
#include "profiler/symbols/base/byte_cursor.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::heap {
namespace {

using symbols::ByteCursor;

constexpr uint64_t kLargestNotes = 1 << 30;

template <class T>
bool read_value(const UniqueFd& file, uint64_t offset, T& value) {
  return symbols::read_at(file.get(), offset, {reinterpret_cast<char*>(&value), sizeof value});
}

// A copy that can be read at any offset. Most of a core is zeros, which become holes.
UniqueFd unpacked(const std::string& path) {
  InputFile input(path);
  UniqueFd copy(memfd_create("core", MFD_CLOEXEC));
  std::vector<char> buffer(64 << 10);
  off_t size = 0;
  for (size_t count = 0; (count = input.read(buffer)) > 0; size += static_cast<off_t>(count)) {
    if (size == 0 && std::memcmp(buffer.data(), ELFMAG, SELFMAG) != 0)
      fail("{} is not a core file; if it is compressed by anything but gzip, unpack it first", input.name());
    const bool is_zeros = buffer[0] == 0 && std::memcmp(buffer.data(), &buffer[1], count - 1) == 0;
    if (!is_zeros && pwrite(copy.get(), buffer.data(), count, size) != static_cast<ssize_t>(count))
      fail_errno("cannot unpack {}", input.name());
  }
  if (ftruncate(copy.get(), size) != 0) fail_errno("cannot unpack {}", input.name());
  return copy;
}

UniqueFd open_core(const std::string& path) {
  UniqueFd file = path == "-" ? UniqueFd() : symbols::open_regular_file(path);
  std::array<char, SELFMAG> magic{};
  const bool is_plain = file && read_value(file, 0, magic) && std::memcmp(magic.data(), ELFMAG, SELFMAG) == 0;
  return is_plain ? std::move(file) : unpacked(path);
}

// With very many mappings, their number is in the first section's header.
std::vector<Elf64_Phdr> read_segments(const UniqueFd& file, const std::string& name) {
  Elf64_Ehdr header{};
  if (!read_value(file, 0, header) || header.e_type != ET_CORE) fail("{} is not a core file", name);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != cpu::kElfMachine)
    fail("{} is the core file of a program for another kind of CPU", name);
  Elf64_Shdr first{};
  first.sh_info = header.e_phnum;
  if (header.e_phnum == PN_XNUM) read_value(file, header.e_shoff, first);
  struct stat status {};
  fstat(file.get(), &status);
  const auto size = static_cast<uint64_t>(status.st_size);
  std::vector<Elf64_Phdr> segments;
  for (uint64_t index = 0; index < first.sh_info; ++index) {
    Elf64_Phdr& segment = segments.emplace_back();
    if (!read_value(file, header.e_phoff + index * sizeof segment, segment) ||
        (segment.p_filesz > 0 && (segment.p_offset > size || segment.p_filesz > size - segment.p_offset))) {
      fail("{} is cut short at {}; `ulimit -c` or a full disk may have limited it", name, format_bytes(size));
    }
  }
  return segments;
}

}  // namespace

CoreFile::CoreFile(const std::string& path) : name(printable(input_name(path))), file(open_core(path)) {
  std::vector<Elf64_Phdr> segments = read_segments(file, name);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE || segment.p_filesz > kLargestNotes) continue;
    std::string notes(segment.p_filesz, 0);
    symbols::read_at(file.get(), segment.p_offset, notes);
    for (size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= notes.size();) {
      const auto header = ByteCursor(notes, offset).take<Elf64_Nhdr>();
      const std::string_view rest = std::string_view(notes).substr(offset + sizeof header);
      const uint64_t start = std::min(align_up(header.n_namesz, 4), rest.size());
      if (rest.starts_with("CORE")) read_note(header.n_type, rest.substr(start, header.n_descsz));
      offset += sizeof header + start + align_up(header.n_descsz, 4);
    }
  }
  if (threads.empty() || files_.empty())
    fail("{} lacks the list of its threads or of its mapped files", name);
  std::ranges::sort(segments, {}, &Elf64_Phdr::p_vaddr);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && segment.p_memsz > 0) add_segment(segment);
  }
  // gdb has no segment for the mappings that it leaves out.
  std::erase_if(
      files_, [&](const proc::Mapping& each) { return proc::find_mapping(mappings, each.start) != nullptr; });
  mappings.insert(mappings.end(), files_.begin(), files_.end());
  std::ranges::sort(mappings, {}, &proc::Mapping::start);
}

void CoreFile::read_note(uint32_t type, std::string_view contents) {
  ByteCursor cursor(contents);
  if (type == NT_PRSTATUS) {
    const auto status = cursor.take<elf_prstatus>();
    threads.push_back({status.pr_pid, TracedRegisters::of_core(status.pr_reg)});
  } else if (type == NT_FPREGSET && !threads.empty()) {
    threads.back().vector_words = TracedRegisters::words_of(cursor.take<elf_fpregset_t>());
  } else if (type == NT_PRPSINFO) {
    const auto info = cursor.take<elf_prpsinfo>();
    command.assign(info.pr_fname, strnlen(info.pr_fname, sizeof info.pr_fname));
  } else if (type == NT_AUXV) {
    for (auto entry = cursor.take<Elf64_auxv_t>(); entry.a_type != AT_NULL;
         entry = cursor.take<Elf64_auxv_t>()) {
      if (entry.a_type == AT_PHDR) program_headers = entry.a_un.a_val;
      if (entry.a_type == AT_RANDOM) stack_address_ = entry.a_un.a_val;
    }
  } else if (type == NT_FILE) {
    read_mapped_files(contents);
  }
}

// A count and a page size; then each mapping's start, end and offset in pages; then their paths.
void CoreFile::read_mapped_files(std::string_view contents) {
  constexpr std::string_view kDeleted = " (deleted)";
  ByteCursor cursor(contents);
  const auto [count, page_size] = cursor.take<std::array<uint64_t, 2>>();
  if (count >= contents.size() / (3 * kWord)) fail("{} has a damaged list of mapped files", name);
  std::string_view paths = contents.substr((2 + 3 * count) * kWord);
  std::map<std::string_view, ino_t> inodes;
  for (uint64_t index = 0; index < count; ++index) {
    const auto [start, end, pages] = cursor.take<std::array<uint64_t, 3>>();
    const std::string_view path = paths.substr(0, paths.find('\0'));
    paths.remove_prefix(std::min(path.size() + 1, paths.size()));
    const bool is_deleted = path.ends_with(kDeleted);
    files_.push_back({.start = start,
                      .end = end,
                      .offset = pages * page_size,
                      .inode = inodes.try_emplace(path, inodes.size() + 1).first->second,
                      .deleted = is_deleted,
                      .path = std::string(path.substr(0, path.size() - (is_deleted ? kDeleted.size() : 0)))});
  }
  std::ranges::sort(files_, {}, &proc::Mapping::start);
}

void CoreFile::add_segment(const Elf64_Phdr& segment) {
  const uint64_t start = segment.p_vaddr;
  const uint64_t end = start + segment.p_memsz;
  if (end < start || (start | end) % kPage != 0 || segment.p_filesz > segment.p_memsz ||
      (!mappings.empty() && start < mappings.back().end))
    fail("{} has a damaged list of memory", name);
  const proc::Mapping* of_file = proc::find_mapping(files_, start);
  proc::Mapping& mapping = mappings.emplace_back(of_file != nullptr ? *of_file : proc::Mapping());
  mapping.start = start;
  mapping.end = end;
  mapping.readable = (segment.p_flags & PF_R) != 0;
  mapping.writable = (segment.p_flags & PF_W) != 0;
  mapping.executable = (segment.p_flags & PF_X) != 0;
  if (mapping.contains(stack_address_)) mapping.path = "[stack]";
  if (segment.p_filesz >= kPage)
    saved.push_back(
        {{start, start + segment.p_filesz / kPage * kPage}, segment.p_offset, of_file == nullptr});
}

std::string CoreFile::read(uint64_t address, size_t size) const {
  const auto part =
      std::ranges::upper_bound(saved, address, {}, [](const auto& each) { return each.range.end; });
  std::string bytes(size, 0);
  const bool has_all = part != saved.end() && part->range.contains(address) &&
                       size <= part->range.end - address &&
                       symbols::read_at(file.get(), part->offset + address - part->range.start, bytes);
  return has_all ? bytes : "";
}

}  // namespace gyre::heap
