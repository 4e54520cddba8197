#pragma once

#include <elf.h>

#include <cstdint>
#include <utility>

// How glibc lays out a thread's storage. The thread pointer is the address of the control block, which is
// also the thread's descriptor. The block begins with its own address, that of the DTV, and its own again.
// The thread-local variables lie just below it. `memory.word(address)` reads the thread's process.
namespace gyre::cpu {

constexpr uint64_t kControlBlockAlignment = 64;
constexpr uint64_t kControlBlockSize = 2304;
// Where the variables meet the rest, from the thread pointer, and on which side they are.
constexpr uint64_t kBorderOfVariables = 0;
constexpr bool kAreVariablesBelow = true;
// Where libpthread keeps the thread's id in the block. From glibc 2.34 on, libc exports that.
constexpr uint32_t kOldThreadIdOffset = 720;

// The loader stores a module's index in the DTV for the first, and a variable's distance from the thread
// pointer for the second.
constexpr uint64_t kModuleIdRelocation = R_X86_64_DTPMOD64;
constexpr uint64_t kThreadOffsetRelocation = R_X86_64_TPOFF64;
// For this it stores a function and its argument: that distance, or the address of that index.
constexpr uint64_t kTlsDescriptorRelocation = R_X86_64_TLSDESC;

// The address of the DTV, the table of each module's variables. 0 if `block` is no control block.
template <class Memory>
uint64_t dtv_of(const Memory& memory, uint64_t block, uint64_t first_word) {
  return first_word == block && memory.word(block + 16) == block ? memory.word(block + 8) : 0;
}

// Whether `address` is that of a thread's descriptor, which is its pthread_t.
template <class Memory>
bool is_thread_descriptor(const Memory& memory, uint64_t address) {
  return dtv_of(memory, address, memory.word(address)) != 0;
}

template <class Memory>
uint64_t descriptor_of(const Memory& /*memory*/, uint64_t block) {
  return block;
}

// Where a thread has the program's own variables, which take `size` bytes.
template <class Memory>
uint64_t thread_locals_of_program(const Memory& /*memory*/, uint64_t block, uint64_t size) {
  return block - size;
}

// Where a thread has the variables of the module with the index `id` in its DTV.
template <class Memory>
uint64_t thread_locals_of_module(const Memory& memory, uint64_t block, uint64_t id) {
  return memory.word(memory.word(block + 8) + id * 16);
}

// Where the control block and its variables may lie, if the variables take `most_locals` bytes at most.
inline std::pair<uint64_t, uint64_t> thread_storage_bounds(uint64_t block, uint64_t most_locals) {
  return {block - most_locals, block + kControlBlockSize};
}

}  // namespace gyre::cpu
