#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "platform/elf/address_space.h"

namespace gyre {

// Tells whether a cached unwind rule still belongs to the code at its address, given that another library may
// have been loaded there after a dlclose.
//
// Dropping every rule at each dlclose would make all threads queue for the tables, and lose stacks. Nor can
// dlclose look for the modules that have gone, since other threads may unload or load modules while it reads.
// So dlclose only advances a counter. The next walk that passes through a module then compares the module's
// identity with the one recorded when its rules were derived. That read takes no lock, and is safe because
// code that is on a thread's stack stays loaded.
class UnloadWatch {
 public:
  struct Module {
    std::atomic<uint64_t> identity;
    std::atomic<uint64_t> checked_at;  // a value of `state()`
  };

  // `modules` is zeroed, and has a place for every id. It may be empty if `begin_unload` is never called.
  constexpr explicit UnloadWatch(std::span<Module> modules) : modules_(modules) {}

  void begin_unload() { state_.fetch_add(1); }
  void end_unload() { state_.fetch_add(is_idle(state()) ? kEnded : kEnded - 1); }
  // The threads whose unloads were under way are not in the child of a fork.
  void after_fork() {
    while (!is_idle(state())) end_unload();
  }

  // 0 until the first unload. The low half counts the unloads under way, and the high half those that have
  // ended. A walk reads it once: the modules on its stack were all loaded before it began.
  uint64_t state() const { return state_.load(std::memory_order_acquire); }
  // Whether no unload is under way. During one, the state does not tell whether the module has gone yet.
  static bool is_idle(uint64_t state) { return state % kEnded == 0; }

  // Call before caching a rule of the module. An id always has the same identity.
  void note(const LoadedModule& module) {
    if (module.id != 0 && module.id < modules_.size()) modules_[module.id].identity = module.identity();
  }

  // Whether `address` is in the module `id`. For id 0, whether it is in no module.
  bool holds(const AddressSpace& space, uint16_t id, uintptr_t address, uint64_t state) {
    if (id >= modules_.size()) return false;
    Module& module = modules_[id];
    if (module.checked_at.load(std::memory_order_relaxed) == state) return true;
    if (space.identity_at(address) != module.identity) return false;
    if (id != 0 && is_idle(state)) module.checked_at.store(state, std::memory_order_relaxed);
    return true;
  }

 private:
  static constexpr uint64_t kEnded = uint64_t{1} << 32;

  std::span<Module> modules_;
  std::atomic<uint64_t> state_ = 0;
};

}  // namespace gyre
