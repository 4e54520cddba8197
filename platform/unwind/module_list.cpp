#include "platform/unwind/module_list.h"

#include <sys/auxv.h>

#include <algorithm>
#include <cstring>

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/restarted_sleep.h"
#include "platform/signal_safe/signal_mask.h"

namespace gyre {
namespace {

constexpr int64_t kWriterNap = 50 * clock::kMicrosecond;

// For an object that is no larger than a page.
template <class T>
bool is_readable(const T* object) {
  const uintptr_t first = sys::to_word(object);
  const uintptr_t last = first + sizeof(T) - 1;
  return sys::probe_page(first) == 1 &&
         (cpu::page_start(last) == cpu::page_start(first) || sys::probe_page(last) == 1);
}

bool is_loader_at_rest() {
  return __atomic_load_n(&_r_debug.r_state, __ATOMIC_ACQUIRE) == r_debug::RT_CONSISTENT;
}

// If the ELF header of the record's module lies at `header`, returns the module's end, and otherwise 0.
uintptr_t end_if_header(uintptr_t header, const link_map& record) {
  const auto* elf = reinterpret_cast<const Elf64_Ehdr*>(header);
  if (header == 0 || !is_readable(elf) || std::memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0) return 0;
  uintptr_t end = 0;
  bool is_its_own = false;
  const auto* segment = reinterpret_cast<const Elf64_Phdr*>(header + elf->e_phoff);
  for (size_t i = 0; i < elf->e_phnum; ++i, ++segment) {
    if (sys::to_word(segment + 1) - header > cpu::page_size() && !is_readable(segment)) return 0;
    const uintptr_t start = record.l_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD) end = std::max(end, start + segment->p_memsz);
    is_its_own |= segment->p_type == PT_DYNAMIC && start == sys::to_word(record.l_ld);
  }
  return is_its_own ? end : 0;
}

}  // namespace

// Signals are blocked while it is held, so a handler never waits for its own thread. The lock word holds the
// pid of the holder, so the child of a fork finds the lock free.
class ModuleList::WriterLock {
 public:
  WriterLock(std::atomic<pid_t>& writer, bool waits) : writer_(writer) {
    const pid_t self = sys::process_id();
    while (!(is_held_ = writer_.exchange(self) != self) && waits) nap_in_handler(kWriterNap);
  }
  WriterLock(const WriterLock&) = delete;
  WriterLock& operator=(const WriterLock&) = delete;
  ~WriterLock() {
    if (is_held_) writer_ = 0;
  }

  bool is_held() const { return is_held_; }

 private:
  ScopedSignalBlock block_;
  std::atomic<pid_t>& writer_;
  bool is_held_ = false;
};

bool ModuleList::Row::is_current() const {
  // Where a sandbox forbids the probe, the record is taken to be mapped, as freed blocks nearly always are.
  return record != nullptr && sys::probe_page(sys::to_word(record)) != 0 &&
         sys::probe_page(sys::to_word(record + 1) - 1) != 0 && record->l_addr == bias &&
         record->l_ld == dynamic_section;
}

// A reader may see the table while it is being overwritten, so this stays within bounds whatever it holds.
const ModuleList::Row* ModuleList::Table::search(uintptr_t address) const {
  const Row* after = std::upper_bound(rows, rows + std::min(count, kMostModules), address,
                                      [](uintptr_t wanted, const Row& row) { return wanted < row.start; });
  return after != rows && address < after[-1].end ? after - 1 : nullptr;
}

ModuleList::Row ModuleList::row_at(uintptr_t address) const {
  for (;;) {
    const uint64_t version = version_.load(std::memory_order_acquire);
    const Row* found = tables_[version % 2].search(address);
    const Row row = found != nullptr ? *found : Row{};
    std::atomic_thread_fence(std::memory_order_acquire);  // pairs with the fence in copy_list
    if (version_.load(std::memory_order_relaxed) == version) return row;
  }
}

ModulePlace ModuleList::find(uintptr_t address) {
  if (version_.load(std::memory_order_relaxed) == 0) [[unlikely]] {
    const WriterLock lock(writer_, /*waits=*/true);
    copy_list(/*is_stable=*/true);
  }
  const Row row = row_at(address);
  return {row.record, row.start};
}

bool ModuleList::is_current(uintptr_t address) const { return row_at(address).is_current(); }

// The public part of a record does not say where the module lies. Its header is nearly always at the bias, or
// for the executable on the page of the program headers. Otherwise, as when a library is linked for a fixed
// address, it is searched for below the dynamic section.
ModuleList::Row ModuleList::describe(link_map& record, const Table& earlier) {
  constexpr uintptr_t kLongestSearch = 256 << 20;
  const uintptr_t dynamic_section = sys::to_word(record.l_ld);
  if (const Row* known = earlier.search(dynamic_section); known != nullptr && known->record == &record &&
                                                          known->bias == record.l_addr &&
                                                          known->dynamic_section == record.l_ld) {
    return *known;
  }
  Row row{0, 0, &record, record.l_addr, record.l_ld};
  const auto is_header = [&](uintptr_t page) {
    return (row.end = end_if_header(row.start = page, record)) != 0;
  };
  if (is_header(record.l_prev == nullptr ? cpu::page_start(getauxval(AT_PHDR)) : record.l_addr)) return row;
  for (uintptr_t page = cpu::page_start(dynamic_section);
       page != 0 && dynamic_section - page < kLongestSearch; page -= cpu::page_size()) {
    if (is_header(page)) break;
  }
  return row;
}

// Unless the list `is_stable`, the copy is abandoned as soon as the loader begins to change it.
bool ModuleList::copy_list(bool is_stable) {
  const uint64_t version = version_.load(std::memory_order_relaxed);
  Table& table = tables_[(version + 1) % 2];
  std::atomic_thread_fence(std::memory_order_release);  // whoever sees the writes below also sees `version`
  table.count = 0;
  size_t seen = 0;
  for (link_map* record = _r_debug.r_map; record != nullptr && seen++ < kMostModules;
       record = record->l_next) {
    if (!is_stable && !(is_readable(record) && is_loader_at_rest())) return false;
    table.last_loaded = describe(*record, tables_[version % 2]);
    if (table.last_loaded.end != 0) table.rows[table.count++] = table.last_loaded;
  }
  std::sort(table.rows, table.rows + table.count,
            [](const Row& left, const Row& right) { return left.start < right.start; });
  version_.store(version + 1, std::memory_order_release);
  return true;
}

void ModuleList::update() {
  // dl_iterate_phdr holds the lock under which the loader links, unlinks and unmaps modules.
  const auto under_loaders_lock = [](dl_phdr_info*, size_t, void* self) {
    auto& list = *static_cast<ModuleList*>(self);
    const WriterLock lock(list.writer_, /*waits=*/true);
    list.copy_list(/*is_stable=*/true);
    return 1;
  };
  dl_iterate_phdr(under_loaders_lock, this);
}

bool ModuleList::catch_up() {
  // Either this sees that an unload has begun, or begin_unload sees the lock and waits.
  const WriterLock lock(writer_, /*waits=*/false);
  if (!lock.is_held() || unloads_ != 0 || !is_loader_at_rest()) return false;
  const Row& last = tables_[version_ % 2].last_loaded;
  return !(last.is_current() && last.record->l_next == nullptr) && copy_list(/*is_stable=*/false);
}

void ModuleList::begin_unload() {
  ++unloads_;
  while (writer_ != 0 && writer_ == sys::process_id()) nap_in_handler(kWriterNap);
}

void ModuleList::end_unload() {
  update();
  --unloads_;
}

}  // namespace gyre
