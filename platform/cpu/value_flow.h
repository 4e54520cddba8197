#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Finds the number of a system call by reading the machine code before it. When a signal comes after the
// call, the result has replaced the number in its register, so only the code can tell.
namespace gyre {

// What a function has in a register or on its stack: a constant, or one of its own arguments.
struct TracedValue {
  enum Kind : uint8_t {
    kUnknown,
    kConstant,
    kRegisterArgument,  // `number` says which register
    kStackArgument,     // `number` is its offset from the caller's stack pointer
    kStackAddress,      // the stack pointer plus `number`
  };

  Kind kind = kUnknown;
  int32_t number = 0;

  bool is_argument() const { return kind == kRegisterArgument || kind == kStackArgument; }
  bool operator==(const TracedValue&) const = default;
};

// The argument in which the kernel takes the number of a system call.
inline constexpr TracedValue kSystemCallNumber = {TracedValue::kRegisterArgument, 0};

struct TracedCall {
  TracedValue value;  // unknown unless every path through the function agrees
  bool is_system_call = false;
  std::optional<uint64_t> target;       // of a direct call
  std::optional<uint64_t> target_slot;  // of a call through a pointer at a fixed address
};

// What the call or system call that ends at `end` passes as `argument`. `code` is the whole function, which
// begins at `address`. Empty if there is no such instruction.
std::optional<TracedCall> trace_call(std::string_view code, uint64_t address, uint64_t end,
                                     TracedValue argument);

}  // namespace gyre
