#include "profiler/heap/memory/modules.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "platform/cpu/thread_layout.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/debug_files.h"
#include "profiler/symbols/elf/dynamic_symbols.h"

namespace gyre::heap {
namespace {

using symbols::Bytes;
using symbols::ElfFile;

// Enough for the headers and the build id, which tell one file from another.
constexpr size_t kComparedBytes = 1024;

std::vector<std::pair<uint64_t, ino_t>> code_of(const std::vector<proc::Mapping>& mappings) {
  std::vector<std::pair<uint64_t, ino_t>> code;
  for (const proc::Mapping& mapping : mappings) {
    if (mapping.executable && mapping.inode != 0) code.emplace_back(mapping.start, mapping.inode);
  }
  return code;
}

Elf64_Rela find_thread_local_relocation(const ElfFile& file) {
  constexpr uint64_t kKinds[] = {cpu::kModuleIdRelocation, cpu::kThreadOffsetRelocation,
                                 cpu::kTlsDescriptorRelocation};
  const symbols::SymbolList table = file.read_symbols(".dynsym");
  for (const char* section : {".rela.dyn", ".rela.plt"}) {
    const Bytes relocations = file.read_section(file.section(section));
    for (Elf64_Rela relocation : relocations.as<Elf64_Rela>()) {
      const uint64_t index = ELF64_R_SYM(relocation.r_info);
      if (std::ranges::count(kKinds, ELF64_R_TYPE(relocation.r_info)) == 0) continue;
      if (index >= table.all().size() || (index != 0 && table.all()[index].st_shndx == SHN_UNDEF)) continue;
      relocation.r_addend += static_cast<int64_t>(table.all()[index].st_value);
      return relocation;
    }
  }
  return {};
}

}  // namespace

void Module::place(const ElfFile& headers, const proc::Mapping& first) {
  if (const Elf64_Phdr* segment = headers.segment(PT_TLS))
    thread_local_size_ = align_up(segment->p_memsz, std::max<uint64_t>(segment->p_align, 1));
  path_ = first.path;
  name_ = first.path.substr(first.path.rfind('/') + 1);
  bias_ = first.start - headers.first_address();
  range_ = {first.start, bias_ + headers.end_address()};
  for (const Elf64_Phdr& segment : headers.segments()) {
    const uint64_t start = bias_ + segment.p_vaddr;
    if (segment.p_type == PT_LOAD)
      segments_.push_back({start / kPage * kPage, align_up(start + segment.p_memsz, kPage)});
  }
}

bool Module::has_loaded(uint64_t address) const {
  return std::ranges::any_of(segments_,
                             [&](const AddressRange& segment) { return segment.contains(address); });
}

std::unique_ptr<Module> Module::describe(pid_t tid, const proc::Mapping& first) {
  const auto loaded = ElfFile::in_process(tid, first.start);
  if (!loaded || loaded->end_address() <= loaded->first_address()) return nullptr;
  std::unique_ptr<Module> module(new Module);
  module->place(*loaded, first);
  module->tid_ = tid;
  module->root_ = fmt::format("/proc/{}/root", tid);
  std::string first_bytes(kComparedBytes, 0);
  proc::read_memory(tid, first.start, first_bytes);
  module->open_file(first, first_bytes);
  return module;
}

std::unique_ptr<Module> Module::of_file(std::unique_ptr<ElfFile> file, const proc::Mapping& first,
                                        std::string root, bool is_program) {
  std::unique_ptr<Module> module(new Module);
  module->place(*file, first);
  module->root_ = std::move(root);
  module->is_program_ = is_program;
  module->file_ = std::move(file);
  return module;
}

bool Module::is_c_library() const {
  return name_.starts_with("libc.so") || name_.starts_with("libc-2") || name_.starts_with("ld-linux") ||
         name_.starts_with("ld-2") || name_.starts_with("ld-musl");
}

uint64_t Module::thread_locals_of(const MemoryCopy& memory, uint64_t control_block) {
  if (thread_local_size_ == 0 || control_block == 0 || !file_) return 0;
  if (is_program_) return cpu::thread_locals_of_program(memory, control_block, thread_local_size_);
  if (!thread_local_relocation_) thread_local_relocation_ = find_thread_local_relocation(*file_);
  const Elf64_Rela& relocation = *thread_local_relocation_;
  if (relocation.r_offset == 0) return 0;
  const uint64_t type = ELF64_R_TYPE(relocation.r_info);
  const bool is_descriptor = type == cpu::kTlsDescriptorRelocation;
  const uint64_t value = memory.word(bias_ + relocation.r_offset + (is_descriptor ? kWord : 0));
  if (type == cpu::kModuleIdRelocation) return cpu::thread_locals_of_module(memory, control_block, value);
  if (is_descriptor && memory.has(value))
    return cpu::thread_locals_of_module(memory, control_block, memory.word(value));
  return control_block + value - relocation.r_addend;
}

void Module::open_file(const proc::Mapping& first, std::string_view first_bytes) {
  const std::string program = fmt::format("/proc/{}/exe", tid_);
  const std::string mapped = fmt::format("/proc/{}/map_files/{:x}-{:x}", tid_, first.start, first.end);
  for (const std::string& path : {program, root_ + path_, path_, mapped}) {
    UniqueFd file = symbols::open_regular_file(path);
    std::string bytes(first_bytes.size(), 0);
    if (!file || !symbols::read_at(file.get(), 0, bytes) || bytes != first_bytes) continue;
    is_program_ = path == program;
    file_ = ElfFile::open(std::move(file));
    return;
  }
}

bool Module::exports_function(std::string_view symbol) const {
  return file_ && symbols::DynamicSymbols(*file_).find(symbol);
}

void Module::read_variables() {
  if (symbol_names_) return;
  symbols::SymbolList table;
  if (file_) {
    const bool stripped = file_->section(".symtab") == nullptr;
    const auto debug_file = stripped ? symbols::find_debug_file(*file_, path_, root_) : nullptr;
    table = (debug_file ? *debug_file : *file_).read_symbols(".symtab");
    if (table.entries.empty()) table = file_->read_symbols(".dynsym");
  }
  symbol_names_ = std::move(table.names);
  for (const Elf64_Sym& symbol : table.all()) {
    if (symbol.st_shndx == SHN_UNDEF) continue;
    const char* name = symbol_names_->string_at(symbol.st_name);
    const AddressRange range{symbol.st_value, symbol.st_value + symbol.st_size};
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (type == STT_OBJECT) variables_.add({range.start + bias_, range.end + bias_}, name);
    if (type == STT_TLS) thread_locals_.add(range, name);
  }
  variables_.sort();
  thread_locals_.sort();
}

std::optional<Module::Variable> Module::variable_at(uint64_t address) {
  read_variables();
  const auto* entry = variables_.find(address);
  return entry == nullptr ? std::nullopt : std::optional(Variable{entry->value, entry->range});
}

std::optional<Module::Variable> Module::thread_local_at(uint64_t offset) {
  read_variables();
  const auto* entry = thread_locals_.find(offset);
  return entry == nullptr ? std::nullopt : std::optional(Variable{entry->value, entry->range});
}

std::vector<std::string_view> Module::thread_local_symbols() {
  if (thread_local_size_ == 0) return {};
  read_variables();
  std::vector<std::string_view> symbols;
  for (const auto& entry : thread_locals_.entries()) symbols.emplace_back(entry.value);
  return symbols;
}

std::string Module::place_name(uint64_t address) const {
  return fmt::format("{}+{:#x}", name_, address - bias_);
}

std::vector<symbols::SourceFrame> Module::frames_at(uint64_t address) {
  if (!functions_ && file_) {
    UniqueFd copy(fcntl(file_->descriptor(), F_DUPFD_CLOEXEC, 0));
    functions_ = symbols::ObjectFile::open(std::move(copy), path_, root_);
  }
  return functions_ ? functions_->resolve(address - bias_)
                    : std::vector{symbols::SourceFrame{place_name(address), ""}};
}

size_t Module::read_constant(uint64_t address, std::span<char> buffer) const {
  if (!file_) return proc::read_memory(tid_, address, buffer);
  const Bytes bytes = file_->read_address(address - bias_, buffer.size());
  return bytes.view().copy(buffer.data(), buffer.size());
}

Modules::Modules(pid_t tid, const std::vector<proc::Mapping>& mappings) : code_(code_of(mappings)) {
  // A module's code follows its first mapping. A file that is merely mapped, as by a debugger, has none.
  const auto code_follows = [&](const proc::Mapping* mapping) {
    for (const ino_t inode = mapping->inode; mapping->inode == inode; ++mapping) {
      if (mapping->executable) return true;
      if (mapping == &mappings.back() || (mapping[1].offset == 0 && mapping->end - mapping->start > kPage))
        break;
    }
    return false;
  };
  for (const proc::Mapping& mapping : mappings) {
    if (mapping.offset != 0 || mapping.inode == 0 || find(mapping.start) != nullptr) continue;
    if (!code_follows(&mapping)) continue;
    if (auto module = Module::describe(tid, mapping)) modules_.push_back(std::move(module));
  }
}

bool Modules::match(const std::vector<proc::Mapping>& mappings) const { return code_ == code_of(mappings); }

Module* Modules::find(uint64_t address) const {
  const auto found =
      std::ranges::upper_bound(modules_, address, {}, [](const auto& each) { return each->range().end; });
  return found != modules_.end() && (*found)->range().contains(address) ? found->get() : nullptr;
}

}  // namespace gyre::heap
