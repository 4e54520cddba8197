#include "platform/signal_safe/sandbox.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

namespace gyre::sandbox {

std::atomic<bool> active;

namespace {

constexpr int kMaxFilters = 256;
constexpr uint32_t kMaxInstructions = 32768;  // the kernel's own limit for one thread

struct Filter {
  uint32_t first;
  std::atomic<uint32_t> length;  // 0 until copied, and once withdrawn
};

sock_filter instructions[kMaxInstructions];
Filter filters[kMaxFilters];
std::atomic<uint32_t> instruction_count;
std::atomic<int> filter_count;
std::atomic<bool> overflowed;

uint32_t compute(uint16_t operation, uint32_t left, uint32_t right) {
  switch (operation) {
    case BPF_ADD:
      return left + right;
    case BPF_SUB:
      return left - right;
    case BPF_MUL:
      return left * right;
    case BPF_DIV:
      return right == 0 ? 0 : left / right;
    case BPF_AND:
      return left & right;
    case BPF_OR:
      return left | right;
    case BPF_XOR:
      return left ^ right;
    case BPF_LSH:
      return left << (right & 31);
    case BPF_RSH:
      return left >> (right & 31);
    default:
      return -left;
  }
}

uint32_t jump_distance(const sock_filter& jump, uint32_t left, uint32_t right) {
  switch (BPF_OP(jump.code)) {
    case BPF_JEQ:
      return left == right ? jump.jt : jump.jf;
    case BPF_JGT:
      return left > right ? jump.jt : jump.jf;
    case BPF_JGE:
      return left >= right ? jump.jt : jump.jf;
    case BPF_JSET:
      return (left & right) != 0 ? jump.jt : jump.jf;
    default:
      return jump.k;
  }
}

uint32_t load(const sock_filter& instruction, const seccomp_data& call, const uint32_t* scratch) {
  uint32_t value = instruction.k;
  if (BPF_MODE(instruction.code) == BPF_LEN) return sizeof call;
  if (BPF_MODE(instruction.code) == BPF_MEM) return scratch[value % BPF_MEMWORDS];
  if (BPF_MODE(instruction.code) == BPF_ABS && value <= sizeof call - sizeof value) {
    std::memcpy(&value, reinterpret_cast<const char*>(&call) + value, sizeof value);
  }
  return value;
}

// Interprets classic BPF. Jumps only go forward, so it ends.
uint32_t verdict(std::span<const sock_filter> filter, const seccomp_data& call) {
  uint32_t a = 0;
  uint32_t x = 0;
  uint32_t scratch[BPF_MEMWORDS] = {};
  for (size_t next = 0; next < filter.size();) {
    const sock_filter& step = filter[next++];
    const uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
    switch (BPF_CLASS(step.code)) {
      case BPF_LD:
        a = load(step, call, scratch);
        break;
      case BPF_LDX:
        x = load(step, call, scratch);
        break;
      case BPF_ST:
        scratch[step.k % BPF_MEMWORDS] = a;
        break;
      case BPF_STX:
        scratch[step.k % BPF_MEMWORDS] = x;
        break;
      case BPF_ALU:
        a = compute(BPF_OP(step.code), a, operand);
        break;
      case BPF_JMP:
        next += jump_distance(step, a, operand);
        break;
      case BPF_RET:
        return BPF_RVAL(step.code) == BPF_A ? a : step.k;
      default:
        a = x = BPF_MISCOP(step.code) == BPF_TAX ? a : x;
    }
  }
  return SECCOMP_RET_KILL_PROCESS;
}

// Compared as signed numbers, a stricter seccomp action is always the smaller.
int32_t strictest_action(long number, const cpu::SyscallArguments& arguments) {
  seccomp_data call{
      static_cast<int>(number), cpu::kAuditArchitecture, reinterpret_cast<uintptr_t>(&verdict), {}};
  std::copy(arguments.begin(), arguments.end(), call.args);
  auto strictest = static_cast<int32_t>(overflowed ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ALLOW);
  for (const Filter& filter : std::span(filters, std::min(filter_count.load(), kMaxFilters))) {
    const uint32_t length = filter.length;
    if (length == 0) continue;
    const uint32_t action = verdict({instructions + filter.first, length}, call) & SECCOMP_RET_ACTION_FULL;
    strictest = std::min(strictest, static_cast<int32_t>(action));
  }
  return strictest;
}

}  // namespace

int remember(std::span<const sock_filter> filter) {
  const int index = filter_count.fetch_add(1);
  const uint32_t first = instruction_count.fetch_add(filter.size());
  if (index >= kMaxFilters || first + filter.size() > kMaxInstructions) {
    overflowed = true;
  } else {
    std::copy(filter.begin(), filter.end(), instructions + first);
    filters[index].first = first;
    filters[index].length = filter.size();
  }
  active = true;
  return index;
}

int remember_strict_mode() {
  static constexpr sock_filter kStrict[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_rt_sigreturn, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_THREAD),
  };
  return remember(kStrict);
}

void withdraw(int filter) {
  if (filter < kMaxFilters) filters[filter].length = 0;
}

bool filters_allow(long number, const cpu::SyscallArguments& arguments) {
  return strictest_action(number, arguments) >= static_cast<int32_t>(SECCOMP_RET_LOG);
}

bool survives(long number, const cpu::SyscallArguments& arguments) {
  return strictest_action(number, arguments) >= static_cast<int32_t>(SECCOMP_RET_ERRNO);
}

}  // namespace gyre::sandbox
