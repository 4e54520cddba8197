#pragma once

#include <libunwind-x86_64.h>

#include "platform/signal_safe/address_space.h"
#include "platform/x86_64/registers.h"

namespace gyre::cpu {

// One use of libunwind's remote interface: one frame of one module, with every read in gyre's hands.
// The local interface is of no use in a signal handler, since it takes the loader's lock.
class LibunwindFrame {
 public:
  LibunwindFrame(AddressSpace& space, const LoadedModule& module) : space_(space), module_(module) {}

  // Turns `registers` into the caller's. Those that cannot be restored become unknown, and the
  // outermost frame's caller has an instruction pointer of 0.
  bool step(Registers& registers);
  // Looks for the table entry that covers `address`.
  bool find_function(uintptr_t address);
  // Of the entry found by either of the above; 0 if there was none.
  uintptr_t function_start() const { return function_start_; }

  static bool load(const char* path);

 private:
  static int find_proc_info(unw_addr_space_t, unw_word_t ip, unw_proc_info_t* info, int need_rules,
                            void* self);
  static int access_memory(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write, void* self);
  static int access_register(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write, void* self);

  AddressSpace& space_;
  const LoadedModule& module_;
  Registers callee_{};
  uintptr_t function_start_ = 0;
  uintptr_t last_address_ = Registers::kUnknown;
  unw_word_t last_word_ = 0;
};

}  // namespace gyre::cpu
