#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/process/proc.h"
#include "profiler/symbols/base/range_map.h"
#include "profiler/symbols/elf/dynamic_symbols.h"

namespace gyre::attach {

using proc::read_value;
using Range = symbols::AddressRange;

// Reads up to `count` items from the memory of another process. It stops at the first unreadable page.
template <class T>
std::vector<T> read_array(pid_t tid, uint64_t address, size_t count) {
  constexpr size_t kMostBytes = 256 << 20;
  std::vector<T> items(std::min(count, kMostBytes / sizeof(T)));
  items.resize(
      proc::read_memory(tid, address, {reinterpret_cast<char*>(items.data()), items.size() * sizeof(T)}) /
      sizeof(T));
  return items;
}

template <class T>
bool write_array(pid_t tid, uint64_t address, const T* items, size_t count = 1) {
  return proc::write_memory(tid, address, {reinterpret_cast<const char*>(items), count * sizeof(T)});
}

// An executable or library of the target. It is read from memory, since the file may be out of reach or have
// been replaced. All addresses are the target's.
class RemoteModule {
 public:
  struct Symbol {
    std::string name;
    Range place;
  };

  // Empty unless the mapping begins with the header of an ELF file for this CPU.
  static std::optional<RemoteModule> at(pid_t tid, const proc::Mapping& first);

  std::string_view file_name() const { return std::string_view(path_).substr(path_.rfind('/') + 1); }
  bool contains(uint64_t address) const {
    return in_process(elf_->first_address(), elf_->end_address()).contains(address);
  }

  // The addresses of the function or variable that the module exports as `name`.
  std::optional<Range> find(std::string_view name) const;
  std::vector<Symbol> exported_functions() const;
  // The start of every function in the module's unwind table, in ascending order.
  std::vector<uint64_t> function_starts() const;
  // The unused end of the last page of the module's code, where the call stub can go.
  Range room_after_code() const;

 private:
  RemoteModule(std::string path, std::shared_ptr<symbols::ElfFile> elf)
      : path_(std::move(path)), elf_(std::move(elf)), symbols_(*elf_) {}
  Range in_process(uint64_t start, uint64_t end) const { return {elf_->bias() + start, elf_->bias() + end}; }

  std::string path_;
  std::shared_ptr<symbols::ElfFile> elf_;
  symbols::DynamicSymbols symbols_;
};

}  // namespace gyre::attach
