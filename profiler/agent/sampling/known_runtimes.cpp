#include "profiler/agent/sampling/known_runtimes.h"

#include "platform/elf/loaded_image.h"
#include "platform/signal_safe/syscall.h"
#include "profiler/agent/sampling/own_mapping.h"
#include "profiler/runtimes/languages.h"

namespace gyre::agent {
namespace {

using runtimes::Range;

// A row is never reused, since another thread may be walking with it.
KnownRuntime runtime_rows[32];
std::atomic<size_t> runtime_count;

class OwnModule final : public runtimes::Host {
 public:
  explicit OwnModule(const LoadedModule& module) : range_{module.start, module.end}, image_(module.start) {}

  Range module() const override { return range_; }

  std::optional<Range> find(const char* name) const override {
    for (const Elf64_Sym& symbol : image_.symbols_hashed_like(name)) {
      if (symbol.st_shndx != SHN_UNDEF && std::strcmp(image_.name(symbol), name) == 0)
        return Range{image_.bias() + symbol.st_value, image_.bias() + symbol.st_value + symbol.st_size};
    }
    return std::nullopt;
  }

  void* allocate(size_t size) override { return map_own(size); }

 private:
  Range range_;
  LoadedImage image_;
};

}  // namespace

void look_for_runtime(const LoadedModule& module) {
  const size_t count = runtime_count.load(std::memory_order_relaxed);
  bool is_known = false;
  for (KnownRuntime& known : std::span(runtime_rows, count)) {
    if (known.module.end <= module.start || module.end <= known.module.start) continue;
    known.is_loaded = known.identity == module.identity();
    is_known |= known.is_loaded;
  }
  if (is_known || count == std::size(runtime_rows)) return;
  OwnModule host(module);
  OwnMemory memory;
  const runtimes::Recognition found = runtimes::recognise(host, memory);
  if (found.language == 0) return;
  KnownRuntime& row = runtime_rows[count];
  row.module = host.module();
  row.identity = module.identity();
  row.recognition = found;
  row.is_loaded = true;
  runtime_count.store(count + 1, std::memory_order_release);
}

std::span<const KnownRuntime> known_runtimes() {
  return {runtime_rows, runtime_count.load(std::memory_order_acquire)};
}

// A walk goes back and forth between the same few pages, so two of them must not push each other out.
bool OwnMemory::is_readable(uintptr_t page) {
  constexpr int kMostTries = 8;
  if (page == 0) return false;
  size_t slot = page * 0x9e3779b97f4a7c15 >> 57;
  for (int tries = 0; readable_pages_[slot] != 0 && tries < kMostTries;
       ++tries, slot = (slot + 1) % std::size(readable_pages_)) {
    if (readable_pages_[slot] == page) return true;
  }
  if (sys::probe_page(page) != 1) return false;
  readable_pages_[slot] = page;
  return true;
}

const char* OwnMemory::fetch(uintptr_t address, size_t size) {
  const auto* bytes = reinterpret_cast<const char*>(address);
  const uintptr_t end = address + size;
  if (end < address) return nullptr;
  if (stack_.contains(address) && end <= stack_.high) {
    set_window(stack_.low, stack_.high - stack_.low, reinterpret_cast<const char*>(stack_.low));
    return bytes;
  }
  const uintptr_t first = cpu::page_start(address);
  uintptr_t page = first;
  for (; page < end; page += cpu::page_size()) {
    if (!is_readable(page)) return nullptr;
  }
  set_window(first, page - first, reinterpret_cast<const char*>(first));
  return bytes;
}

}  // namespace gyre::agent
