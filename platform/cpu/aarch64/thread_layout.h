#pragma once

#include <elf.h>

#include <cstdint>
#include <utility>

// How glibc lays out a thread's storage. The thread pointer is the address of the control block, which has
// only the address of the DTV and a spare word. The thread-local variables follow it, and the thread's
// descriptor lies just below it. `memory.word(address)` reads the thread's process.
namespace gyre::cpu {

constexpr uint64_t kControlBlockAlignment = 16;
// The descriptor's size differs by version, and is at most this.
constexpr uint64_t kControlBlockSize = 2304;
// Where the variables meet the rest, from the thread pointer, and on which side they are.
constexpr uint64_t kBorderOfVariables = 16;
constexpr bool kAreVariablesBelow = false;
// Where libpthread keeps the thread's id in the descriptor. From glibc 2.34 on, libc exports that.
constexpr uint32_t kOldThreadIdOffset = 208;

// The loader stores a module's index in the DTV for the first, and a variable's distance from the thread
// pointer for the second.
constexpr uint64_t kModuleIdRelocation = R_AARCH64_TLS_DTPMOD;
constexpr uint64_t kThreadOffsetRelocation = R_AARCH64_TLS_TPREL;
// For this it stores a function and its argument: that distance, or the address of that index.
constexpr uint64_t kTlsDescriptorRelocation = R_AARCH64_TLSDESC;

// Where a thread has the variables of the module with the index `id` in its DTV.
template <class Memory>
uint64_t thread_locals_of_module(const Memory& memory, uint64_t block, uint64_t id) {
  return memory.word(memory.word(block) + id * 16);
}

// Where a thread has the program's own variables. The program is the first module.
template <class Memory>
uint64_t thread_locals_of_program(const Memory& memory, uint64_t block, uint64_t /*size*/) {
  return thread_locals_of_module(memory, block, 1);
}

// The address of the DTV, the table of each module's variables. 0 if `block` is no control block. The first
// module's variables follow the block, as closely as their alignment allows.
template <class Memory>
uint64_t dtv_of(const Memory& memory, uint64_t block, uint64_t first_word) {
  constexpr uint64_t kLargestAlignment = 4096;
  if (first_word == 0 || first_word % 16 != 0 || memory.word(block + 8) != 0) return 0;
  return memory.word(first_word + 16) - (block + 16) < kLargestAlignment ? first_word : 0;
}

// Whether `address` is that of a thread's descriptor, which is its pthread_t. A descriptor holds the first 32
// values of pthread_setspecific, and then a pointer to those.
template <class Memory>
bool is_thread_descriptor(const Memory& memory, uint64_t address) {
  constexpr uint64_t kFirstValues = 272;
  return memory.word(address + kFirstValues + 32 * 16) == address + kFirstValues;
}

// 0 if there is none below `block`.
template <class Memory>
uint64_t descriptor_of(const Memory& memory, uint64_t block) {
  for (uint64_t size = kControlBlockSize / 2; size <= kControlBlockSize; size += kControlBlockAlignment) {
    if (is_thread_descriptor(memory, block - size)) return block - size;
  }
  return 0;
}

// Where the descriptor and the variables may lie, if the variables take `most_locals` bytes at most.
inline std::pair<uint64_t, uint64_t> thread_storage_bounds(uint64_t descriptor, uint64_t most_locals) {
  return {descriptor, descriptor + kControlBlockSize + most_locals};
}

}  // namespace gyre::cpu
