#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "platform/elf/address_space.h"

namespace gyre::buffer {

// The modules that have appeared in a stack, by id. Rows are never removed, so an id keeps its meaning after
// its module is unloaded. Only one thread may write at a time.
class ModuleTable {
 public:
  static constexpr uint32_t kMaxRows = 16384;

  // Returns the module's id, which is that of an equal row if there is one. Returns 0 if the table is full.
  uint16_t add(const LoadedModule& module, std::string_view path);

  uint32_t size() const { return std::min(size_.load(std::memory_order_acquire), kMaxRows); }
  // False if there is no such row, or it is corrupt. `path` points into the table.
  bool find(uint32_t id, LoadedModule& module, std::string_view& path) const;

  void copy_from(const ModuleTable& other);

 private:
  struct Row {
    LoadedModule module;
    uint32_t path_offset;
    uint32_t path_size;
  };

  std::atomic<uint32_t> size_;
  uint32_t paths_size_;
  Row rows_[kMaxRows];
  char paths_[1 << 20];
};

}  // namespace gyre::buffer
