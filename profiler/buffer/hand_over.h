#pragma once

#include "platform/cpu/architecture.h"
#include "profiler/buffer/profile_entry.h"

// Where the library's unwinder has no rule, the collector finishes the walk. The stack's entries then end in
// a gap, and are followed by these:
//
//   kHandOver      the last frame's stack pointer, and 1 if the registers are an interrupted frame's
//   kRegister...   the known registers of that frame, or of one further in, with their numbers
//   kStackWord...  the words from there up, each with the count of those that were left out before it
//   kStackEnd      the address at which that part of the stack ends
//   kFrameRecord   an address beyond it, and then two kStackWord: a frame pointer and a return address
//   kModule...     the id of each module that those words and registers point into
//
// Only words that can be a saved stack pointer or a return address are passed on, since a stack can have tens
// of kilobytes of other data. Labels and script frames that the walk has not reached come after the gap, and
// after a kAnchor with their stack pointer.
namespace gyre::buffer {

// The payload of those entries: a word that can be an address, and a small number.
struct NumberedWord {
  static constexpr uint32_t kMaxNumber = (1 << (ProfileEntry::kPayloadBits - cpu::kAddressBits)) - 1;

  static constexpr bool fits(uintptr_t word) { return word >> cpu::kAddressBits == 0; }
  static constexpr NumberedWord of(ProfileEntry entry) {
    return {static_cast<uint32_t>(entry.payload() >> cpu::kAddressBits),
            entry.payload() & ((uintptr_t{1} << cpu::kAddressBits) - 1)};
  }
  constexpr ProfileEntry entry(Tag tag) const { return {tag, uint64_t{number} << cpu::kAddressBits | word}; }

  uint32_t number;
  uintptr_t word;
};

}  // namespace gyre::buffer
