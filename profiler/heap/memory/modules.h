#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "profiler/heap/memory/memory_copy.h"
#include "profiler/symbols/elf/elf_file.h"
#include "profiler/symbols/object_file.h"

namespace gyre::heap {

// The program or one of its libraries, as it is loaded. Addresses are those of the process.
class Module {
 public:
  struct Variable {
    std::string_view symbol;  // mangled
    AddressRange range;       // for a thread-local one, inside its module's block
  };

  // Null unless an ELF header is at the start of `first`.
  static std::unique_ptr<Module> describe(pid_t tid, const proc::Mapping& first);
  // For a process that has ended, and had `file` at the start of `first`. `root` stands for its root
  // directory.
  static std::unique_ptr<Module> of_file(std::unique_ptr<symbols::ElfFile> file, const proc::Mapping& first,
                                         std::string root, bool is_program);

  const std::string& path() const { return path_; }
  const std::string& root() const { return root_; }
  const symbols::ElfFile* file() const { return file_.get(); }  // null if it is gone
  uint64_t bias() const { return bias_; }                       // its addresses here, less those in the file
  const std::string& name() const { return name_; }             // the file's, without its directory
  AddressRange range() const { return range_; }
  // Whether one of its segments is there. Other mappings can lie in the gaps between those.
  bool has_loaded(uint64_t address) const;
  bool is_program() const { return is_program_; }
  bool is_gyre() const { return name_.starts_with("libgyre.so"); }
  bool is_c_library() const;  // or the loader
  uint64_t thread_local_size() const { return thread_local_size_; }

  bool exports_function(std::string_view symbol) const;
  std::optional<Variable> variable_at(uint64_t address);
  std::optional<Variable> thread_local_at(uint64_t offset);
  std::vector<std::string_view> thread_local_symbols();
  // Where the thread with this control block has the module's thread-local variables. 0 if that is not known.
  uint64_t thread_locals_of(const MemoryCopy& memory, uint64_t control_block);
  // "libz.so.1+0x5a10".
  std::string place_name(uint64_t address) const;
  // Outermost first, and never empty.
  std::vector<symbols::SourceFrame> frames_at(uint64_t address);

  // From the file, or from the process if the file is gone. Returns the number of bytes read.
  size_t read_constant(uint64_t address, std::span<char> buffer) const;

 private:
  using Variables = symbols::RangeMap<const char*>;

  Module() = default;
  void place(const symbols::ElfFile& headers, const proc::Mapping& first);
  void open_file(const proc::Mapping& first, std::string_view first_bytes);
  void read_variables();

  pid_t tid_ = 0;
  std::string path_;
  std::string root_;
  std::string name_;
  AddressRange range_;
  std::vector<AddressRange> segments_;  // in whole pages
  uint64_t bias_ = 0;
  uint64_t thread_local_size_ = 0;
  bool is_program_ = false;
  std::unique_ptr<symbols::ElfFile> file_;
  // Read on first use:
  std::shared_ptr<symbols::ObjectFile> functions_;
  std::optional<symbols::Bytes> symbol_names_;
  Variables variables_;
  Variables thread_locals_;
  // A relocation that leads to one of its own thread-local variables, whose offset is the addend.
  std::optional<Elf64_Rela> thread_local_relocation_;
};

// All modules of a process. Their files are held open, so the process may end meanwhile.
class Modules {
 public:
  Modules() = default;
  Modules(pid_t tid, const std::vector<proc::Mapping>& mappings);
  // In order of address.
  explicit Modules(std::vector<std::unique_ptr<Module>> modules) : modules_(std::move(modules)) {}

  // False if code has been loaded or unloaded since.
  bool match(const std::vector<proc::Mapping>& mappings) const;

  const std::vector<std::unique_ptr<Module>>& all() const { return modules_; }
  Module* find(uint64_t address) const;

 private:
  std::vector<std::unique_ptr<Module>> modules_;
  std::vector<std::pair<uint64_t, ino_t>> code_;
};

}  // namespace gyre::heap
