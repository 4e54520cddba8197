// Seccomp filters, as the hosts that confine themselves write them.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "host.h"

// A filter that gives `listed` for the system calls in `calls`, and `others` for the rest.
// It is valid until the next call.
static inline struct sock_fprog* filter_of(const int* calls, int count, uint32_t listed, uint32_t others) {
  static struct sock_filter code[128];
  static struct sock_fprog program = {.filter = code};
  int length = 0;
  code[length++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
  for (int i = 0; i < count; i++) {
    code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], 0, 1);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
  }
  code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
  program.len = length;
  return &program;
}

#define FILTER_ALLOWING(calls) filter_of(calls, COUNT(calls), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS)
#define FILTER_REFUSING(calls, action) filter_of(calls, COUNT(calls), action, SECCOMP_RET_ALLOW)

static inline void install_by_prctl(struct sock_fprog* filter) {
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) == 0);
}

// The way of libseccomp.
static inline void install_by_syscall(struct sock_fprog* filter, unsigned flags) {
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter) == 0);
}
