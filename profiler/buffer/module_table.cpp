#include "profiler/buffer/module_table.h"

#include <cstring>

namespace gyre::buffer {

uint16_t ModuleTable::add(const LoadedModule& module, std::string_view path) {
  const uint32_t count = size();
  for (uint32_t id = count; id > 0; --id) {
    LoadedModule known;
    std::string_view known_path;
    if (rows_[id - 1].module.start == module.start && find(id, known, known_path) &&
        known.end == module.end && known.build_id == module.build_id &&
        known.fingerprint == module.fingerprint && known_path == path) {
      return id;
    }
  }
  const uint32_t offset = paths_size_;
  if (count == kMaxRows || offset + path.size() > sizeof paths_) return 0;
  std::memcpy(paths_ + offset, path.data(), path.size());
  paths_size_ = offset + path.size();
  rows_[count] = {module, offset, static_cast<uint32_t>(path.size())};
  size_.store(count + 1, std::memory_order_release);  // pairs with size()
  return count + 1;
}

bool ModuleTable::find(uint32_t id, LoadedModule& module, std::string_view& path) const {
  if (id == 0 || id > size()) return false;
  const Row row = rows_[id - 1];
  std::atomic_signal_fence(std::memory_order_seq_cst);  // the checks below must use the copy
  if (size_t{row.path_offset} + row.path_size > sizeof paths_ || row.module.end <= row.module.start ||
      row.module.build_id_size > row.module.build_id.size()) {
    return false;
  }
  module = row.module;
  path = {paths_ + row.path_offset, row.path_size};
  return true;
}

void ModuleTable::copy_from(const ModuleTable& other) {
  const uint32_t count = other.size();
  paths_size_ = std::min<uint32_t>(other.paths_size_, sizeof paths_);
  std::memcpy(paths_, other.paths_, paths_size_);
  std::copy_n(other.rows_, count, rows_);
  size_ = count;
}

}  // namespace gyre::buffer
