#include "profiler/stacks/stack_memory.h"

#include <algorithm>
#include <cerrno>
#include <vector>

#include "platform/cpu/architecture.h"
#include "platform/cpu/registers.h"
#include "platform/process/proc.h"

namespace gyre::stacks {
namespace {

struct CachedPage {
  uint64_t serial = 0;
  uintptr_t address = 0;
  char bytes[cpu::kMinPageSize] = {};
};

thread_local uint64_t last_serial = 0;

// Each thread of this process has one cache, for all its walks.
CachedPage& cached_page(uintptr_t address) {
  thread_local std::vector<CachedPage> pages(61);
  return pages[address / cpu::kMinPageSize % pages.size()];
}

}  // namespace

StackMemory::StackMemory(uintptr_t address, std::span<const char> bytes, pid_t tid, bool is_whole)
    : copy_start_(address), copy_(bytes), tid_(tid), is_whole_(is_whole), serial_(++last_serial) {}

bool StackMemory::load_word(uintptr_t address, uintptr_t& value) const {
  const auto word = std::ranges::lower_bound(words_, address, {}, &Word::address);
  const bool is_there = word != words_.end() && word->address == address;
  value = is_there ? word->value : cpu::Registers::kUnknown;
  return is_there || (address >= copy_start_ && address < words_end_);
}

bool StackMemory::read(uintptr_t address, void* bytes, size_t size) {
  if (tid_ == 0) return false;
  for (auto* out = static_cast<char*>(bytes); size > 0;) {
    const uintptr_t offset = address % cpu::kMinPageSize;
    const size_t count = std::min(size, cpu::kMinPageSize - offset);
    CachedPage& page = cached_page(address);
    if (page.serial != serial_ || page.address != address - offset) {
      if (proc::read_memory(tid_, address - offset, page.bytes) != cpu::kMinPageSize) {
        error_ = errno;
        return false;
      }
      page.serial = serial_;
      page.address = address - offset;
    }
    std::memcpy(out, page.bytes + offset, count);
    out += count;
    address += count;
    size -= count;
  }
  return true;
}

std::span<const uint64_t> StackMemory::chain_from(uintptr_t fp) {
  uintptr_t record = chain_start_;
  for (size_t index = 0; index < chain_.size(); ++index) {
    if (record == fp) return chain_.subspan(index);
    if (!load(record, record)) break;
  }
  return {};
}

}  // namespace gyre::stacks
