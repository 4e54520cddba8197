#pragma once

#include <absl/container/node_hash_map.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "profiler/symbols/jit/jit_symbols.h"
#include "profiler/symbols/object_file.h"

namespace gyre::stacks {
class ModuleRules;
}

// The code that samples point into. The collector's threads share these.
namespace gyre::collector {

// An executable or library, one for all the processes that load it. Offsets count from its ELF header.
class Module {
 public:
  struct Identity {
    std::string path;
    std::string build_id;
    uint64_t size = 0;
    bool is_program = false;
  };

  // If the file could not be opened, `file` is a copy of its loaded segments, or null: then each address
  // stands for itself.
  Module(Identity identity, std::shared_ptr<symbols::ObjectFile> file);
  ~Module();

  const Identity& identity() const { return identity_; }
  const std::string& name() const { return name_; }
  bool has_code() const { return file_ != nullptr; }
  // Whether all that the file says of its functions can be read.
  bool has_file() const { return file_ != nullptr && file_->is_whole(); }
  // See ObjectFile. Null and 0 if it has no code.
  const symbols::ElfFile* elf() const { return file_ == nullptr ? nullptr : &file_->elf(); }
  uint64_t first_address() const { return file_ == nullptr ? 0 : file_->first_address(); }

  // Only for the main thread, which so never waits for the mutex. Null if the module has no code.
  stacks::ModuleRules* unwind_rules();
  // Also for the main thread: it has been found to be no language's runtime.
  bool is_plain_code = false;

  // Outermost first, and never empty. The first call may take long: it reads the debug information.
  const std::vector<symbols::SourceFrame>& functions_at(uint64_t offset);
  // See ObjectFile::variable_at.
  std::string variable_at(uint64_t offset);
  // See ObjectFile::call_before. Null if the code does not tell.
  const symbols::CallSite* call_before(uint64_t offset, TracedValue argument);

 private:
  const Identity identity_;
  const std::string name_;
  const std::shared_ptr<symbols::ObjectFile> file_;
  std::unique_ptr<stacks::ModuleRules> unwind_rules_;
  std::mutex mutex_;
  absl::node_hash_map<uint64_t, std::vector<symbols::SourceFrame>> functions_;
  absl::node_hash_map<std::tuple<uint64_t, TracedValue::Kind, int32_t>, std::optional<symbols::CallSite>>
      calls_;
};

// A process's generated code. It is named only when a file is written, since runtimes tell of it late.
class GeneratedCode {
 public:
  GeneratedCode(int pid, int own_pid, int64_t start_time, int64_t clock_shift)
      : symbols_(pid, own_pid, start_time, clock_shift) {}

  template <class Use>
  auto with_symbols(Use use) {
    const std::lock_guard lock(mutex_);
    return use(symbols_);
  }

 private:
  std::mutex mutex_;
  symbols::JitSymbols symbols_;
};

}  // namespace gyre::collector
