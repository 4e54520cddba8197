#pragma once

#include <cstring>

#include "platform/cpu/unwind_rule.h"
#include "platform/elf/address_space.h"

namespace gyre {

struct StackBounds {
  uintptr_t low = 0;
  uintptr_t high = 0;

  bool contains(uintptr_t address) const { return address >= low && address < high; }
};

// Reads this process's stacks for one walk, without ever faulting. The live part of the thread's own stack is
// known to be readable. Anywhere else, such as on a coroutine's stack, each page is probed first.
class LocalStack {
 public:
  LocalStack(StackBounds own, bool signals_blocked) : own_(own), signals_blocked_(signals_blocked) {}

  [[gnu::always_inline]] bool load(uintptr_t address, uintptr_t& value) {
    if (address - window_start_ >= window_size_ && !move_window(address)) [[unlikely]]
      return false;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return true;
  }

  void enter(uintptr_t sp) {
    if (own_.contains(sp - cpu::kRedZone) && own_.contains(sp)) set_window(sp - cpu::kRedZone, own_.high);
  }

  bool signals_blocked() const { return signals_blocked_; }

 private:
  void set_window(uintptr_t start, uintptr_t end) {
    window_start_ = start;
    window_size_ = end - start - (sizeof(uintptr_t) - 1);
  }
  bool move_window(uintptr_t address);

  StackBounds own_;
  uintptr_t window_start_ = 0;
  uintptr_t window_size_ = 0;  // the number of addresses at which a word can be read
  bool signals_blocked_;
};

// This process, with its modules found as loaded_modules.h says, which takes no lock.
class LocalAddressSpace final : public AddressSpace {
 public:
  // Gives a module its id. `path` is the loader's name for it, which is empty for the executable.
  using NameModule = uint16_t (*)(const LoadedModule& module, const char* path);

  constexpr explicit LocalAddressSpace(NameModule name_module) : name_module_(name_module) {}

  bool read(uintptr_t address, void* bytes, size_t size) override;
  bool find_module(uintptr_t address, LoadedModule& module) override;
  uint64_t identity_at(uintptr_t address) const override;
  void forget_readable_pages() override;

  // Fills in all of `module` but its id, and returns the loader's name for it. Null if there is no module.
  const char* describe_module_at(uintptr_t address, LoadedModule& module);

 private:
  uint64_t hash_of_contents(const LoadedModule& module);
  bool is_readable(uintptr_t page);

  NameModule name_module_;
  uintptr_t readable_pages_[16] = {};
};

}  // namespace gyre
