#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>

#include "platform/cpu/effect.h"
#include "platform/elf/address_space.h"

namespace gyre::cpu {

Effect decode_effect(AddressSpace& code, uint64_t address);

// Decodes each instruction of some code once.
class InstructionCache {
 public:
  explicit InstructionCache(AddressSpace& code) : code_(code) {}

  Effect at(uint64_t address) {
    if (const auto known = effects_.find(address); known != effects_.end()) return known->second;
    if (effects_.size() == kMostCachedEffects) effects_.clear();
    return effects_[address] = decode_effect(code_, address);
  }

 private:
  static constexpr size_t kMostCachedEffects = 200'000;

  AddressSpace& code_;
  absl::flat_hash_map<uint64_t, Effect> effects_;
};

}  // namespace gyre::cpu
