#pragma once

#include <elf.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/proc.h"

namespace gyre::attach {

struct Range {
  uint64_t start = 0;
  uint64_t end = 0;

  bool contains(uint64_t address) const { return address >= start && address < end; }
};

// As many as can be read.
template <class T>
std::vector<T> read_array(pid_t tid, uint64_t address, size_t count) {
  constexpr size_t kMostBytes = 256 << 20;
  std::vector<T> items(std::min(count, kMostBytes / sizeof(T)));
  items.resize(
      proc::read_memory(tid, address, {reinterpret_cast<char*>(items.data()), items.size() * sizeof(T)}) /
      sizeof(T));
  return items;
}

// Zero if it cannot be read.
template <class T>
T read_value(pid_t tid, uint64_t address) {
  T value{};
  proc::read_memory(tid, address, {reinterpret_cast<char*>(&value), sizeof value});
  return value;
}

template <class T>
bool write_array(pid_t tid, uint64_t address, const T* items, size_t count = 1) {
  return proc::write_memory(tid, address, {reinterpret_cast<const char*>(items), count * sizeof(T)});
}

// A module of another process, read from its memory: the file may be out of reach, or have been replaced.
// Addresses are that process's.
class RemoteModule {
 public:
  struct Symbol {
    std::string name;
    Range place;
  };

  // Empty unless the mapping begins with the header of an ELF file for this CPU.
  static std::optional<RemoteModule> at(pid_t tid, const proc::Mapping& first);

  std::string_view file_name() const { return std::string_view(path_).substr(path_.rfind('/') + 1); }
  bool contains(uint64_t address) const { return extent_.contains(address); }

  // What it exports under that name.
  std::optional<Range> find(std::string_view name) const;
  std::vector<Symbol> exported_functions() const;
  // In order, from its unwind table.
  std::vector<uint64_t> function_starts() const;
  // The unused end of the last page of its code.
  Range room_after_code() const;

 private:
  struct HashTable;

  RemoteModule() = default;
  uint64_t table(int64_t tag) const;
  HashTable hash_table() const;

  pid_t tid_ = 0;
  std::string path_;
  uint64_t bias_ = 0;
  Range extent_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Dyn> dynamic_;
};

}  // namespace gyre::attach
