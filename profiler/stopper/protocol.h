#pragma once

#include <sys/types.h>

#include <cstdint>

#include "platform/cpu/registers.h"

// The messages between the collector and its stopper, on a SOCK_SEQPACKET socket. Both are the same
// executable.
namespace gyre::stopper {

// The stopper's end of the socket.
constexpr int kDescriptor = 3;

// The most that a sample copies, so that it fits in one message.
constexpr uint32_t kMostStackBytes = 60 << 10;
constexpr size_t kLongestChain = 127;

struct Order {
  uint64_t serial;  // the collector's name for the thread
  pid_t pid;
  pid_t tid;
  int64_t cpu_time;      // the thread's so far, which its samples do not stand for
  uint32_t stack_bytes;  // 0 ends the thread's sampling
};

struct Report {
  enum Kind {
    kUserCode,
    kSystemCall,  // these two are followed by the top of the stack
    kRefusal,     // this by the reason why the thread is not sampled
  };

  uint64_t serial;
  Kind kind;
  int64_t time = 0;
  int64_t cpu_time = 0;  // since the thread's last sample
  cpu::Registers registers = {};
  // The return addresses that frame pointers lead to, for stacks::StackMemory::set_chain.
  std::array<uint64_t, kLongestChain> chain = {};
  size_t chain_size = 0;
};

}  // namespace gyre::stopper
