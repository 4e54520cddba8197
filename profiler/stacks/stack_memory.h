#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstring>
#include <span>

#include "platform/elf/address_space.h"

namespace gyre::stacks {

// The memory that one walk reads: a live process, a copy of part of a stack, or both. Pages of a live process
// are cached, so make a new one once the thread has run.
class StackMemory final : public AddressSpace {
 public:
  struct Word {
    uintptr_t address;
    uintptr_t value;
  };

  // A thread that is stopped or blocked.
  static StackMemory of_thread(pid_t tid) { return {0, {}, tid, true}; }
  // `bytes` were at `address`. The rest of the stack has changed since, so a walk that needs it is cut. Only
  // generated code is read from the process of `tid`, which may be 0 or gone.
  static StackMemory of_copy(uintptr_t address, std::span<const char> bytes, pid_t tid = 0) {
    return {address, bytes, tid, false};
  }
  // As `of_copy`, but what the copy lacks is read from the process.
  static StackMemory of_copy_and_thread(uintptr_t address, std::span<const char> bytes, pid_t tid) {
    return {address, bytes, tid, true};
  }
  // As `of_copy`, for a copy that has only some words, in order of address. The others from `start` to `end`
  // are known to be no addresses.
  static StackMemory of_words(std::span<const Word> words, uintptr_t start, uintptr_t end, pid_t tid) {
    StackMemory memory(start, {}, tid, false);
    memory.words_ = words;
    memory.words_end_ = end;
    return memory;
  }

  // `returns` are the return addresses that were found, when the copy was made, by following frame pointers
  // from `fp`. They can reach further than the copy, and onto other stacks. Only Go code is trusted with
  // them.
  void set_chain(uintptr_t fp, std::span<const uint64_t> returns) {
    chain_start_ = fp;
    chain_ = returns;
  }
  // The part of that chain that begins with the frame record at `fp`. Empty unless the copy leads there.
  std::span<const uint64_t> chain_from(uintptr_t fp);

  // Tells that the frame record at `record`, which the copy lacks, leads to the one at `next`.
  void pass_record(uintptr_t record, uintptr_t next) {
    if (record == chain_start_ && !chain_.empty()) set_chain(next, chain_.subspan(1));
  }

  // A word of a stack.
  bool load(uintptr_t address, uintptr_t& value) {
    const uintptr_t offset = address - copy_start_;
    if (offset >= copy_.size() || copy_.size() - offset < sizeof value)
      return is_whole_ ? read(address, value) : load_word(address, value);
    std::memcpy(&value, copy_.data() + offset, sizeof value);
    return true;
  }
  // Whether all of the stack can be read, so that an address which cannot is a wrong one.
  bool is_whole() const { return is_whole_; }
  // Why the last read of the process has failed, or 0.
  int error() const { return error_; }

  // Reads the live process, and never the copy.
  using AddressSpace::read;
  bool read(uintptr_t address, void* bytes, size_t size) override;
  bool find_module(uintptr_t, LoadedModule&) override { return false; }

 private:
  StackMemory(uintptr_t address, std::span<const char> bytes, pid_t tid, bool is_whole);
  bool load_word(uintptr_t address, uintptr_t& value) const;

  uintptr_t copy_start_;
  std::span<const char> copy_;
  std::span<const Word> words_;
  uintptr_t words_end_ = 0;
  pid_t tid_;
  bool is_whole_;
  int error_ = 0;
  uintptr_t chain_start_ = 0;
  std::span<const uint64_t> chain_;
  uint64_t serial_;  // tells its pages in the cache from those of other walks
};

}  // namespace gyre::stacks
