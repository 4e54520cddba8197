// The unwinder against libgcc's, which shares no code with it.
#include "platform/unwind/unwinder.h"

#include <alloca.h>
#include <execinfo.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <set>

#include "platform/unwind/local_memory.h"

// Its frame's base is in a register that only a full step can restore.
extern "C" void call_with_base_in_saved_register(void (*callee)());
#ifdef __aarch64__
// It also signs its return address.
asm(R"(
  .pushsection .text
  .type call_with_base_in_saved_register, %function
call_with_base_in_saved_register:
  .cfi_startproc
  hint #25
  .cfi_negate_ra_state
  stp x19, x30, [sp, #-16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x19, -16
  .cfi_offset x30, -8
  mov x19, sp
  .cfi_def_cfa_register x19
  sub x1, x19, #72
  and sp, x1, #-32
  blr x0
  mov sp, x19
  .cfi_def_cfa_register sp
  ldp x19, x30, [sp], #16
  .cfi_def_cfa_offset 0
  .cfi_restore x19
  .cfi_restore x30
  hint #29
  .cfi_negate_ra_state
  ret
  .cfi_endproc
  .popsection)");
#else
asm(R"(
  .pushsection .text
  .type call_with_base_in_saved_register, @function
call_with_base_in_saved_register:
  .cfi_startproc
  push %rbx
  .cfi_def_cfa_offset 16
  .cfi_offset %rbx, -16
  mov %rsp, %rbx
  .cfi_def_cfa_register %rbx
  sub $72, %rsp
  and $-32, %rsp
  call *%rdi
  mov %rbx, %rsp
  .cfi_def_cfa_register %rsp
  pop %rbx
  .cfi_def_cfa_offset 8
  ret
  .cfi_endproc
  .popsection)");
#endif

namespace gyre {
namespace {

RuleCache::Bucket rules[256];
LocalAddressSpace space([](const LoadedModule&, const char*) { return uint16_t{1}; });
Unwinder unwinder(space, rules);

std::atomic<int> walks;
std::atomic<int> disagreements;
void* outermost;

// Both walks begin in this handler, so they cross its signal frame too.
void compare_walks(int /*signal*/) {
  void* expected[128];
  const int depth = backtrace(expected, std::size(expected));

  // libgcc stops at code that has no table, as aarch64's PLT stubs and vDSO. The rest cannot be compared
  // then.
  const bool has_stopped = expected[depth - 1] != outermost;

  LocalStack stack({}, false);
  uintptr_t last = 0;
  int index = 1;  // libgcc's first frame is this one
  bool same = true;
  const bool whole =
      unwinder.walk(cpu::Registers::of_caller(GYRE_THIS_FRAME()), stack, [&](const StackFrame& frame) {
        // libgcc gives return addresses as they are.
        same &=
            index < depth ? reinterpret_cast<uintptr_t>(expected[index]) - frame.address <= 1 : has_stopped;
        last = frame.address;
        ++index;
      });
  disagreements +=
      whole && same && index >= depth && reinterpret_cast<uintptr_t>(outermost) - last <= 1 ? 0 : 1;
  ++walks;
}

class UnwinderTest : public testing::Test {
 protected:
  void SetUp() override {
    void* frames[128];
    outermost =
        frames[backtrace(frames, std::size(frames)) - 1];  // this loads libgcc, which a handler cannot
    signal(SIGPROF, compare_walks);
    walks = disagreements = 0;
  }
};

void sample_now() { raise(SIGPROF); }

[[gnu::noinline]] void realigned(size_t size) {
  alignas(128) volatile char aligned[128];
  auto* varying = static_cast<volatile char*>(alloca(size));
  aligned[0] = 1;
  varying[0] = aligned[0];
  call_with_base_in_saved_register(sample_now);
  aligned[1] = varying[0];
}

TEST_F(UnwinderTest, CrossesRealignedAndComplexFramesWithColdAndWarmRules) {
  for (size_t size = 1; size <= 3; ++size) realigned(size * 100);
  EXPECT_EQ(walks, 3);
  EXPECT_EQ(disagreements, 0);
}

TEST_F(UnwinderTest, AgreesWhereverATimerLands) {
  const itimerval often{{0, 100}, {0, 100}};
  const itimerval never{};
  setitimer(ITIMER_PROF, &often, nullptr);
  // Prologues, epilogues, PLT stubs, libc and the vDSO.
  for (timespec time{}; walks < 300;) {
    clock_gettime(CLOCK_MONOTONIC, &time);
    std::string text = std::to_string(time.tv_nsec * 0.5);
    std::sort(text.begin(), text.end());
  }
  setitimer(ITIMER_PROF, &never, nullptr);
  EXPECT_EQ(disagreements, 0);
}

// This process, in which the test says what counts as loaded.
class ChangingSpace final : public AddressSpace {
 public:
  bool read(uintptr_t address, void* bytes, size_t size) override { return space.read(address, bytes, size); }
  bool find_module(uintptr_t address, LoadedModule& module) override {
    ++lookups;
    return describe(address, module);
  }
  uint64_t identity_at(uintptr_t address) const override {
    LoadedModule module;
    return describe(address, module) ? module.identity() : 0;
  }

  uint16_t id_of_program = 2;  // libc's is 1
  int lookups = 0;

 private:
  bool describe(uintptr_t address, LoadedModule& module) const {
    const char* name = space.describe_module_at(address, module);
    if (name != nullptr) module.fingerprint = module.id = name[0] == '\0' ? id_of_program : 1;
    return name != nullptr;
  }
};

TEST_F(UnwinderTest, LearnsAgainOnlyTheRulesOfAModuleThatWasReplaced) {
  ChangingSpace changing;
  std::vector<RuleCache::Bucket> cache(256);
  UnloadWatch::Module modules[5] = {};
  Unwinder own(changing, cache, modules);
  const cpu::Registers registers = cpu::Registers::of_caller(GYRE_THIS_FRAME());
  // Gives the modules on the stack, and how many had to be looked up to learn a rule.
  const auto walk = [&] {
    std::set<int> ids;
    LocalStack stack({}, false);
    EXPECT_TRUE(own.walk(registers, stack, [&](const StackFrame& frame) { ids.insert(frame.module); }));
    return std::pair(ids, std::exchange(changing.lookups, 0));
  };
  using Result = std::pair<std::set<int>, int>;
  EXPECT_EQ(walk(), Result({1, 2}, 2));

  own.unloads().begin_unload();
  EXPECT_EQ(walk(), Result({1, 2}, 0));
  own.unloads().end_unload();
  EXPECT_EQ(walk(), Result({1, 2}, 0));

  // Another thread may load a library before dlclose has returned.
  own.unloads().begin_unload();
  EXPECT_EQ(walk(), Result({1, 2}, 0));
  changing.id_of_program = 3;
  EXPECT_EQ(walk().first, (std::set{1, 3}));
  changing.id_of_program = 4;
  own.unloads().end_unload();
  EXPECT_EQ(walk(), Result({1, 4}, 1));
  EXPECT_EQ(walk(), Result({1, 4}, 0));
}

TEST_F(UnwinderTest, NeverFaultsOnAStackOfJunk) {
  const size_t kPage = cpu::page_size();
  auto* memory = static_cast<char*>(mmap(nullptr, 3 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(memory + kPage, kPage, PROT_READ | PROT_WRITE), 0);
  std::mt19937_64 random(1);
  const auto junk = [&]() -> uintptr_t {
    const uintptr_t places[] = {
        reinterpret_cast<uintptr_t>(memory) + (random() % (3 * kPage) & ~uintptr_t{7}),
        reinterpret_cast<uintptr_t>(&qsort) + random() % 500'000, random() >> (random() % 64)};
    return places[random() % 3];
  };
  size_t frames = 0;
  for (int round = 0; round < 20'000; ++round) {
    if (round % 100 == 0) std::generate_n(reinterpret_cast<uintptr_t*>(memory + kPage), kPage / 8, junk);
    cpu::Registers registers{{{}, true}};
    std::ranges::generate(registers.values, junk);
    LocalStack stack({}, false);
    unwinder.walk(registers, stack, [&](const StackFrame&) { ++frames; });
  }
  EXPECT_GT(frames, 10'000);
  munmap(memory, 3 * kPage);
}

}  // namespace
}  // namespace gyre
