// The names of system calls, from the code of the frames that make them.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "profiler/collector/history/segment.h"
#include "tests/symbols/subject.h"

namespace gyre::test {
namespace {

using collector::Frame;
using Name = std::optional<std::string>;

// Assembles functions into a library. In each, the label after the last instruction is "NAME_end".
class Assembly {
 public:
  explicit Assembly(const std::vector<std::pair<std::string, std::string>>& functions) {
    std::string source;
    for (const auto& [name, body] : functions)
      source += fmt::format(".type {0},@function\n{0}: {1}\n{0}_end: ret\n.size {0},.-{0}\n", name, body);
    output_of({"cc", "-shared", "-Wl,-z,noexecstack", directory_.write("a.s", source), "-o", path_});
    segment_.modules.intern(
        std::make_shared<collector::Module>(collector::Module::Identity(), open_object(path_)));
  }

  // `functions` are a stack, outermost first. The innermost is `past` bytes after its last instruction.
  Name call_in(const Strings& functions, int past = 0) {
    uint32_t stack = collector::kNone;
    for (const std::string& name : functions) {
      const uint64_t end = address_of(path_, name + "_end");
      stack = segment_.push(stack, {Frame::kNative, 0, &name == &functions.back() ? end + past : end - 1});
    }
    return system_call_at(segment_, stack);
  }

 private:
  TempDir directory_;
  std::string path_ = directory_ / "a.so";
  collector::Segment segment_{1, 0};
};

TEST(SystemCalls, AreNamedOnlyWhenEveryPathAgrees) {
  const std::vector<std::pair<const char*, Name>> cases = {
      {"push $1; push $3; pop %rdx; pop %rax", "write"},
      {"push %rbp; mov %rsp, %rbp; movl $1, -8(%rbp); sub $32, %rsp; mov 24(%rsp), %eax", "write"},
      {"push $1; incl (%rsp); pop %rax", std::nullopt},
      {"push $1; movb $1, 1(%rsp); pop %rax", std::nullopt},
      {"push $1; movups %xmm0, -8(%rsp); pop %rax", std::nullopt},
      {"push $1; mov %esi, (%rdi); pop %rax", std::nullopt},
      {"push $1; mov %rsp, %rdi; call *%rsi; pop %rax", std::nullopt},
      {"push $1; and $-16, %rsp; pop %rax", std::nullopt},
      {"push $1; 1: push $3; test %edi, %edi; jz 1b; mov 8(%rsp), %rax", std::nullopt},
      {"mov $1, %eax", "write"},
      {"xor %eax, %eax; mov %rsi, %rdx", "read"},
      {"mov $202, %r9d; 1: mov %r9d, %eax; syscall; test %eax, %eax; jz 1b; mov %r9d, %eax", "futex"},
      {"mov $7, %ebx; call *%rdi; mov %ebx, %eax", "poll"},
      {"mov $9999, %eax", "syscall_9999"},
      {"mov %rdi, %rax", std::nullopt},
      {"mov $1, %eax; test %edi, %edi; jz 1f; mov $3, %eax; 1:", std::nullopt},
      {"mov $1, %eax; call *%rdi", std::nullopt},
      {"mov $1, %eax; syscall", std::nullopt},
      {"mov $1, %eax; inc %eax", std::nullopt},
      {"mov $1, %eax; mov $3, %al", std::nullopt},
      {"mov $1, %eax; xchg %eax, %edi", std::nullopt},
      {"mov $1, %eax; cmovz %edi, %eax", std::nullopt},
      {"mov $1, %eax; lock cmpxchg %esi, (%rdi)", std::nullopt},
      {"mov $0x1b8, %edi; mov $0xb800, %si; mov $0x1b8000000, %rdx", std::nullopt}};
  std::vector<std::pair<std::string, std::string>> functions;
  functions.reserve(cases.size());
  for (const auto& [code, name] : cases)
    functions.emplace_back(fmt::format("f{}", functions.size()), fmt::format("{}; syscall", code));
  Assembly library(functions);
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(library.call_in({functions[i].first}), cases[i].second) << cases[i].first;
    EXPECT_EQ(library.call_in({functions[i].first}, 1), std::nullopt);
  }
}

TEST(SystemCalls, AreFollowedThroughArguments) {
  Assembly library({{"in_register", "mov %rsi, %rax; syscall"},
                    {"on_stack", "push %rbx; push %r9; mov 24(%rsp), %rsi; call in_register"},
                    {"passes_on", "sub $16, %rsp; push 24(%rsp); call on_stack"},
                    {"with_frame", "push %rbp; mov %rsp, %rbp; sub $8, %rsp; push 16(%rbp); call on_stack"},
                    {"reads", "sub $16, %rsp; push $0; xor %ecx, %ecx; call passes_on"},
                    {"polls", "movl $7, (%rsp); call with_frame"},
                    {"computes", "push %rdi; incl (%rsp); call passes_on"},
                    {"redirects", "mov $3, %esi; jmp in_register"},
                    {"is_redirected", "mov $1, %esi; call redirects"},
                    {"by_pointer", "mov $1, %esi; call *%rdi"}});
  EXPECT_EQ(library.call_in({"reads", "passes_on", "on_stack", "in_register"}), "read");
  EXPECT_EQ(library.call_in({"polls", "with_frame", "on_stack", "in_register"}), "poll");
  EXPECT_EQ(library.call_in({"passes_on", "on_stack", "in_register"}), std::nullopt);
  EXPECT_EQ(library.call_in({"reads", "computes", "passes_on", "on_stack", "in_register"}), std::nullopt);
  EXPECT_EQ(library.call_in({"is_redirected", "in_register"}), std::nullopt);
  EXPECT_EQ(library.call_in({"by_pointer", "in_register"}), std::nullopt);
}

}  // namespace
}  // namespace gyre::test
