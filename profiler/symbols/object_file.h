#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/cpu/disassembler.h"
#include "platform/cpu/value_flow.h"
#include "platform/unique_fd.h"
#include "profiler/symbols/base/range_map.h"
#include "profiler/symbols/dwarf/source_frame.h"

namespace gyre::symbols {

class ElfFile;
class GoTable;

struct CallSite {
  TracedCall call;
  uint64_t function_start;      // of the function that makes the call
  std::string function;         // empty if it has no symbol
  std::string imported_callee;  // empty unless the loader finds the target by name
};

// An executable or a shared library, held open so that it may be deleted or replaced meanwhile.
// Addresses are the file's own virtual addresses: the address at run time less the load bias.
//
// Opening reads only the headers. Symbols and debug information are found and read on first use.
// The constant methods may be called from any thread; the others from one thread at a time.
class ObjectFile {
 public:
  // `path` is where the process found the file, and `root` is that process's root directory as seen
  // from here, for finding debug files. Returns null if `file` is not ELF.
  static std::shared_ptr<ObjectFile> open(UniqueFd file, std::string path, std::string root = "/");
  // From the loaded segments of a process, laid out at their file offsets, when the file itself is gone.
  static std::shared_ptr<ObjectFile> from_image(std::vector<char> image, std::string path,
                                                uint64_t loaded_at = 0);
  // The kernel's vDSO, which is the same in every process.
  static std::shared_ptr<ObjectFile> vdso();
  ~ObjectFile();

  const ElfFile& elf() const;
  const InstructionSet& instruction_set() const;
  const std::string& path() const;
  const std::string& root() const;
  const std::string& build_id() const;  // lower-case hex; empty if there is none
  // False for an image that ends before the sections that are not loaded, such as the symbol table.
  bool is_whole() const;
  // The address of the first loaded page: 0, unless this is an executable with a fixed place.
  uint64_t first_address() const;
  // The loaded bytes at `address`; fewer than `size` at the end of a segment.
  std::string read(uint64_t address, uint64_t size) const;
  // Null unless it has Go code. The first call reads the table.
  const GoTable* go_table() const;

  // The functions at `address`, outermost first. Never empty. For a caller's frame, pass an address
  // inside the call instruction.
  std::vector<SourceFrame> resolve(uint64_t address);

  // The bounds of the function at `address`, or of the part of it that is there.
  std::optional<AddressRange> function_at(uint64_t address);

  // The global variable at `address`, as "g_cache" or "g_cache+0x28". Empty if it has no symbol.
  std::string variable_at(uint64_t address);

  // The call or system call that ends at `address`, and what it passes as `argument`.
  std::optional<CallSite> call_before(uint64_t address, TracedValue argument);

 private:
  struct Contents;
  explicit ObjectFile(std::unique_ptr<Contents> contents);

  std::unique_ptr<Contents> contents_;
};

// The name of a system call by its number, or "syscall_N".
std::string system_call_name(int number);

// The identifier under which Firefox Profiler knows a library: 33 upper-case hex digits.
std::string breakpad_id(const std::string& build_id);

}  // namespace gyre::symbols
