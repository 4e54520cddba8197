#pragma once

#include <capstone/capstone.h>

#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "platform/error.h"

namespace gyre {

// Decodes `code`, which is the bytes at `address`, an instruction at a time.
class Decoder {
 public:
  Decoder(std::string_view code, uint64_t address) {
    // Capstone sets up and sorts some of its tables on first use, with no lock.
    static std::once_flag first_use;
    std::call_once(first_use, [&] {
      open();
      restart("\x04\x01", 0);  // add al, 1
      next();
    });
    if (handle_ == 0) open();
    restart(code, address);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() {
    cs_free(instruction_, 1);
    cs_close(&handle_);
  }

  void restart(std::string_view code, uint64_t address) {
    next_ = reinterpret_cast<const uint8_t*>(code.data());
    left_ = code.size();
    address_ = address;
  }

  // Returns null at the end of the code. Bytes that are no instruction come back with the id X86_INS_INVALID.
  const cs_insn* next() {
    return cs_disasm_iter(handle_, &next_, &left_, &address_, instruction_) ? instruction_ : nullptr;
  }
  bool is_in(cs_group_type group) const { return cs_insn_group(handle_, instruction_, group); }

  std::vector<uint16_t> registers_written() const {
    cs_regs read;
    cs_regs written;
    uint8_t read_count = 0;
    uint8_t written_count = 0;
    cs_regs_access(handle_, instruction_, read, &read_count, written, &written_count);
    return {written, written + written_count};
  }

 private:
  void open() {
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &handle_) != CS_ERR_OK) fail("cannot start the disassembler");
    cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
    cs_option(handle_, CS_OPT_SKIPDATA, CS_OPT_ON);
    instruction_ = cs_malloc(handle_);
  }

  csh handle_ = 0;
  cs_insn* instruction_ = nullptr;
  const uint8_t* next_ = nullptr;
  size_t left_ = 0;
  uint64_t address_ = 0;
};

inline std::span<const cs_x86_op> operands_of(const cs_insn& instruction) {
  return {instruction.detail->x86.operands, instruction.detail->x86.op_count};
}

// The address that an operand such as `[rip + 0x10]` reads.
inline std::optional<uint64_t> fixed_address(const cs_insn& instruction, const cs_x86_op& operand) {
  if (operand.type != X86_OP_MEM || operand.mem.base != X86_REG_RIP) return std::nullopt;
  return instruction.address + instruction.size + operand.mem.disp;
}

}  // namespace gyre
