#include "platform/cpu/instructions.h"

#include <cstring>
#include <string_view>

namespace gyre::cpu {
namespace {

using namespace std::string_view_literals;

constexpr auto kEndBranch = "\xf3\x0f\x1e\xfa"sv;

bool skip(std::string_view& code, std::string_view prefix) {
  if (code.size() < prefix.size() || std::memcmp(code.data(), prefix.data(), prefix.size()) != 0)
    return false;
  code.remove_prefix(prefix.size());
  return true;
}

// The length of `call *operand`, from its ModRM and SIB bytes.
size_t indirect_call_length(uint8_t modrm, uint8_t sib) {
  const int mode = modrm >> 6;
  if (mode == 3) return 2;
  const bool has_sib = (modrm & 7) == 4;
  const bool absolute = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
  return 2 + (has_sib ? 1 : 0) + (mode == 1 ? 1 : 0) + (mode == 2 || absolute ? 4 : 0);
}

// The _init and _fini functions from the compiler's start files have no unwind tables. Each lies on a page
// that dlopen has just mapped, so samples often land there for the time of the page fault.
bool begins_init_or_fini(AddressSpace& space, uintptr_t ip) {
  char bytes[11];
  if (!space.read(ip, bytes)) return false;
  std::string_view code(bytes, sizeof bytes);
  skip(code, kEndBranch);
  // sub $8, %rsp; and then mov __gmon_start__(%rip), %rax, or add $8, %rsp
  return skip(code, "\x48\x83\xec\x08"sv) && (skip(code, "\x48\x8b\x05"sv) || skip(code, "\x48\x83\xc4"sv));
}

// Whether the return address is on top of the stack at `ip`: in a PLT stub, at a `ret`, at the start of
// _init, or after the system call in clone, for which glibc has no unwind table.
bool is_frameless(AddressSpace& space, uintptr_t ip) {
  if (begins_init_or_fini(space, ip)) return true;
  char bytes[10];
  if (!space.read(ip - 2, bytes)) return false;
  std::string_view code(bytes, sizeof bytes);
  if (skip(code, "\x0f\x05"sv)) return skip(code, "\x48\x85\xc0"sv);  // syscall; test %rax, %rax
  code.remove_prefix(2);
  if (skip(code, kEndBranch) && skip(code, "\x55"sv)) return true;  // a function's first instruction
  skip(code, "\xf2"sv);                                             // bnd
  return skip(code, "\xff\x25"sv) || skip(code, "\xc3"sv);          // jmp *slot(%rip), or ret
}

// If the code at the return address `ip` only pops its frame and returns, gives the frame's size, and
// otherwise 0. The trampolines with which Python names its functions for profilers are like that.
int32_t size_of_frame_left_at(AddressSpace& space, uintptr_t ip) {
  char bytes[5];
  if (!space.read(ip, bytes)) return 0;
  std::string_view code(bytes, sizeof bytes);
  // add $byte, %rsp; ret
  return skip(code, "\x48\x83\xc4"sv) && code[0] > 0 && code[1] == '\xc3' ? code[0] + 8 : 0;
}

}  // namespace

bool follows_call(AddressSpace& space, uintptr_t address) {
  constexpr size_t kLongest = 7;
  uint8_t code[kLongest + 1] = {};
  if (!space.read(address - kLongest, code, kLongest)) return false;
  for (size_t length = 2; length <= kLongest; ++length) {
    const uint8_t* call = code + kLongest - length;
    if (call[0] == 0xe8 && length == 5) return true;
    if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 && indirect_call_length(call[1], call[2]) == length)
      return true;
  }
  return false;
}

UnwindRule guess_rule(AddressSpace& space, uintptr_t ip, bool interrupted) {
  const int32_t size = !interrupted ? size_of_frame_left_at(space, ip) : is_frameless(space, ip) ? 8 : 0;
  return {.base_offset = size, .kind = size != 0 ? UnwindRule::kFromSp : UnwindRule::kNoTable};
}

uintptr_t least_frame_size(AddressSpace& space, uintptr_t start) {
  char bytes[96];
  if (!space.read(start, bytes)) return 0;
  std::string_view code(bytes, sizeof bytes);
  // The compiler may schedule other instructions among the prologue's, so search for them without decoding.
  while (!code.empty() && !skip(code, "\x48\x89\xe5"sv)) code.remove_prefix(1);  // mov %rsp, %rbp
  uintptr_t size = 0;
  for (int others = 0; code.size() >= 7 && others < 24;) {
    int32_t reserved = 0;
    if (skip(code, "\x41\x57"sv) || skip(code, "\x41\x56"sv) || skip(code, "\x41\x55"sv) ||
        skip(code, "\x41\x54"sv) || (others == 0 && skip(code, "\x53"sv))) {
      size += 8;
    } else if (skip(code, "\x48\x83\xec"sv)) {  // sub $byte, %rsp
      return size + (code[0] & 0x7f);
    } else if (skip(code, "\x48\x81\xec"sv)) {  // sub $word, %rsp
      std::memcpy(&reserved, code.data(), sizeof reserved);
      return size + static_cast<uint32_t>(reserved);
    } else if (skip(code, "\xc3"sv)) {
      break;
    } else {
      code.remove_prefix(1);
      ++others;
    }
  }
  return size;
}

}  // namespace gyre::cpu
