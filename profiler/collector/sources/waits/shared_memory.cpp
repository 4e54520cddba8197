#include "profiler/collector/sources/waits/shared_memory.h"

#include "platform/signal_safe/clock.h"

namespace gyre::collector {
namespace {

const std::vector<proc::Mapping>& shared_mappings(LiveProcess& process) {
  ProcessWaits& waits = process.waits;
  const int64_t now = clock::now();
  // A young process is still making its mappings.
  if (now - waits.shared_mappings_time > std::min((now - process.info->start) / 4, clock::kSecond)) {
    waits.shared_mappings = proc::mappings(process.pid());
    std::erase_if(waits.shared_mappings, [](const proc::Mapping& mapping) { return !mapping.shared; });
    waits.shared_mappings_time = now;
  }
  return waits.shared_mappings;
}

}  // namespace

std::optional<SharedAddress> shared_address_of(LiveProcess& process, uintptr_t address) {
  const proc::Mapping* mapping = proc::find_mapping(shared_mappings(process), address);
  if (mapping == nullptr) return std::nullopt;
  return SharedAddress{mapping->device, mapping->inode, mapping->offset + (address - mapping->start)};
}

std::optional<uintptr_t> address_in(LiveProcess& process, const SharedAddress& shared) {
  return address_in(shared_mappings(process), shared);
}

std::optional<uintptr_t> address_in(const std::vector<proc::Mapping>& mappings, const SharedAddress& shared) {
  for (const proc::Mapping& mapping : mappings) {
    const uint64_t distance = shared.offset - mapping.offset;
    if (mapping.shared && mapping.device == shared.device && mapping.inode == shared.inode &&
        distance < mapping.end - mapping.start) {
      return mapping.start + distance;
    }
  }
  return std::nullopt;
}

}  // namespace gyre::collector
