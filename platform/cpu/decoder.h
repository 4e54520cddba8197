#pragma once

#include <capstone/capstone.h>

#include <mutex>
#include <string_view>
#include <vector>

#include "platform/cpu/disassembler.h"
#include "platform/error.h"

namespace gyre {

// Decodes `code`, which is the bytes at `address`, an instruction at a time.
class Decoder {
 public:
  struct Dialect {
    cs_arch architecture;
    cs_mode mode;
  };

  Decoder(Dialect dialect, std::string_view code, uint64_t address) {
    // Capstone sets up and sorts some of its tables on first use, with no lock.
    static std::once_flag first_use[CS_ARCH_MAX];
    std::call_once(first_use[dialect.architecture], [&] {
      open(dialect);
      restart("\x04\x01\x01\x8b", 0);  // begins with an addition on every CPU
      next();
    });
    if (handle_ == 0) open(dialect);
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

  // Returns null at the end of the code. Bytes that are no instruction come back with the id 0.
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

  // The rest of the code, as text.
  std::vector<Instruction> list() {
    std::vector<Instruction> listing;
    while (const cs_insn* instruction = next()) {
      const char* space = instruction->op_str[0] == '\0' ? "" : " ";
      listing.push_back(
          {instruction->address, fmt::format("{}{}{}", instruction->mnemonic, space, instruction->op_str)});
    }
    return listing;
  }

 private:
  void open(Dialect dialect) {
    if (cs_open(dialect.architecture, dialect.mode, &handle_) != CS_ERR_OK)
      fail("cannot start the disassembler");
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

}  // namespace gyre
