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

// Its frame's base is in rbx, which only a full step can restore.
extern "C" void call_with_base_in_rbx(void (*callee)());
asm(R"(
  .pushsection .text
  .type call_with_base_in_rbx, @function
call_with_base_in_rbx:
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

namespace gyre {
namespace {

RuleCache::Bucket rules[256];
LocalAddressSpace space([](const LoadedModule&, const char*) { return uint16_t{1}; });
Unwinder unwinder(space, rules);

std::atomic<int> walks;
std::atomic<int> disagreements;

// Both walks begin in this handler, so they cross its signal frame too.
void compare_walks(int /*signal*/) {
  void* expected[128];
  const int depth = backtrace(expected, std::size(expected));

  LocalStack stack({}, false);
  int index = 1;  // libgcc's first frame is this one
  bool same = true;
  const bool whole = unwinder.walk(
      cpu::Registers::of_caller(__builtin_frame_address(0)), stack, [&](const StackFrame& frame) {
        // libgcc gives return addresses as they are.
        same &= index < depth && reinterpret_cast<uintptr_t>(expected[index]) - frame.address <= 1;
        ++index;
      });
  disagreements += whole && same && index == depth ? 0 : 1;
  ++walks;
}

class UnwinderTest : public testing::Test {
 protected:
  void SetUp() override {
    void* unused = nullptr;
    backtrace(&unused, 1);  // loads libgcc, which a handler cannot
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
  call_with_base_in_rbx(sample_now);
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
  const cpu::Registers registers = cpu::Registers::of_caller(__builtin_frame_address(0));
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
  constexpr size_t kPage = 4096;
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
    cpu::Registers registers{{}, true};
    std::ranges::generate(registers.values, junk);
    LocalStack stack({}, false);
    unwinder.walk(registers, stack, [&](const StackFrame&) { ++frames; });
  }
  EXPECT_GT(frames, 10'000);
  munmap(memory, 3 * kPage);
}

}  // namespace
}  // namespace gyre
