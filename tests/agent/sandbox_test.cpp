#include "platform/signal_safe/sandbox.h"

#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstddef>

namespace gyre::sandbox {
namespace {

// Refuses getpgid for some arguments, by way of most kinds of instruction.
constexpr sock_filter kFilter[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpgid, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
    BPF_STMT(BPF_ST, 3),
    BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 7),
    BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 1),
    BPF_STMT(BPF_MISC | BPF_TAX, 0),
    BPF_STMT(BPF_LD | BPF_MEM, 3),
    BPF_STMT(BPF_ALU | BPF_XOR | BPF_X, 0),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 4, 1, 0),
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 300, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
    BPF_STMT(BPF_LD | BPF_IMM, SECCOMP_RET_ALLOW),
    BPF_STMT(BPF_RET | BPF_A, 0),
};

int count_disagreements_with_kernel() {
  const sock_fprog program{std::size(kFilter), const_cast<sock_filter*>(kFilter)};
  remember(kFilter);
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    return 100;
  int refused = 0;
  for (uint64_t argument = 0; argument < 200; ++argument) {
    const bool kernel_allows = cpu::raw_syscall(SYS_getpgid, {0, argument}) != -EDOM;
    if (allows(SYS_getpgid, {0, argument}) != kernel_allows || !survives(SYS_getpgid, {0, argument}))
      return 1;
    refused += kernel_allows ? 0 : 1;
  }
  return refused > 20 && refused < 180 ? 0 : 101;
}

TEST(Sandbox, GivesTheKernelsVerdicts) {
  EXPECT_EXIT(_exit(count_disagreements_with_kernel()), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace gyre::sandbox
