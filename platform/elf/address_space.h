#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gyre {

// An executable or library as it lies in a process's memory.
struct LoadedModule {
  uintptr_t start = 0;  // of its ELF header
  uintptr_t end = 0;
  uintptr_t bias = 0;          // added to an address in the file, gives the address at run time
  uintptr_t unwind_table = 0;  // .eh_frame_hdr, or 0
  std::array<uint8_t, 32> build_id = {};
  uint8_t build_id_size = 0;
  uint16_t id = 0;  // the address space's own number for it, from 1
  // A hash of the module's name and contents. Only LocalAddressSpace fills it in.
  uint64_t fingerprint = 0;

  bool contains(uintptr_t address) const { return address >= start && address < end; }
  // Tells the module from any other that is loaded at the same addresses before or after it.
  uint64_t identity() const { return fingerprint + start; }
};

// The memory of the process that is being unwound: this one, or another.
class AddressSpace {
 public:
  // False, and never a fault, if any of the bytes cannot be read.
  virtual bool read(uintptr_t address, void* bytes, size_t size) = 0;
  virtual bool find_module(uintptr_t address, LoadedModule& module) = 0;
  // The identity of the module at `address`, or 0. Unlike the other methods, any number of threads may call
  // this at once.
  virtual uint64_t identity_at(uintptr_t /*address*/) const { return 0; }
  // Called before each short run of reads, since pages that were readable before may have been unmapped.
  virtual void forget_readable_pages() {}

  template <class T>
  bool read(uintptr_t address, T& value) {
    return read(address, &value, sizeof value);
  }

  // Fills in all of `module` but its id and fingerprint, from the ELF header at `header`.
  bool describe_module(uintptr_t header, LoadedModule& module);

 protected:
  ~AddressSpace() = default;

 private:
  void find_build_id(uintptr_t notes, size_t size, size_t alignment, LoadedModule& module);
};

}  // namespace gyre
