#include "platform/cpu/aarch64/encoding.h"
#include "platform/cpu/instruction_cache.h"

namespace gyre::cpu {

Effect decode_effect(AddressSpace& code, uint64_t address) {
  a64::Word word{0};
  return a64::effect_of(code.read(address, word) ? word : a64::Word{0});
}

}  // namespace gyre::cpu
