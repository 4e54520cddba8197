#pragma once

#include <libunwind.h>

#include "platform/cpu/architecture.h"
#include "platform/cpu/registers.h"
#include "platform/elf/address_space.h"

#define GYRE_LIBUNWIND_FILE "libunwind-" GYRE_CPU_NAME ".so.8"

namespace gyre {

// Loads a private copy of libunwind from where the system keeps it, unless one is loaded already.
bool load_libunwind();

// Unwinds one frame of one module through libunwind's remote interface, so that gyre does every read. The
// local interface takes the loader's lock, which a signal handler must not. Only one thread at a time may use
// this class.
class LibunwindFrame {
 public:
  LibunwindFrame(AddressSpace& space, const LoadedModule& module) : space_(space), module_(module) {}

  // Turns `registers` into the caller's. Registers that cannot be restored become unknown. Above the
  // outermost frame the instruction pointer is 0.
  bool step(cpu::Registers& registers);
  // The start of the function whose table entry covers `address`, or 0.
  uintptr_t find_function(uintptr_t address);
  // The start of the function whose table entry `step` found, or 0 if there was none.
  uintptr_t function_start() const { return function_start_; }

  // As load_libunwind, from the file at `path`.
  static bool load(const char* path);

 private:
  static int find_proc_info(unw_addr_space_t, unw_word_t ip, unw_proc_info_t* info, int need_rules,
                            void* self);
  static int access_memory(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write, void* self);
  static int access_register(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write, void* self);

  AddressSpace& space_;
  const LoadedModule& module_;
  cpu::Registers callee_{};
  uintptr_t function_start_ = 0;
  uintptr_t last_address_ = cpu::Registers::kUnknown;
  unw_word_t last_word_ = 0;
};

}  // namespace gyre
