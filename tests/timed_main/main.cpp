// The main function of the test programs that hold a profile's times against known ones.
//
// They take it that the machine runs. A hypervisor may
// hold its CPUs for tens of milliseconds, again and again. A test that fails while the kernel counts such
// stolen time has not been decided, and is run again. Any other failure stands, and so does one with a crash
// or a hang.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

#include "tests/support/process.h"

namespace gyre::test {
namespace {

constexpr const char* kAttemptVariable = "TEST_ATTEMPT";
constexpr int kMostAttempts = 4;
// In the kernel's hundredths of a second. One could be the rounding of next to nothing.
constexpr long kLeastStolen = 2;

long stolen_time() {
  constexpr int kStealColumn = 8;
  std::ifstream stat("/proc/stat");
  std::string name;
  long time = 0;
  stat >> name;
  for (int column = 1; column <= kStealColumn; ++column) stat >> time;
  return time;
}

class StolenTimeWatch : public testing::EmptyTestEventListener {
 public:
  // A filter for the tests that have failed, if none of them has been decided. Otherwise empty.
  std::string undecided() const { return has_true_failure_ ? "" : undecided_; }

 private:
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    stolen_before_ = stolen_time();
    crashes_before_ = crashes_and_hangs();
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    if (!test.result()->Failed()) return;
    const long stolen = stolen_time() - stolen_before_;
    std::cout << "A hypervisor took " << 10 * stolen << " ms from the CPUs during this test.\n";
    has_true_failure_ |= stolen < kLeastStolen || crashes_and_hangs() > crashes_before_;
    undecided_ += std::string(test.test_suite_name()) + "." + test.name() + ":";
  }

  long stolen_before_ = 0;
  int crashes_before_ = 0;
  bool has_true_failure_ = false;
  std::string undecided_;
};

}  // namespace
}  // namespace gyre::test

int main(int argc, char** argv) {
  using namespace gyre::test;
  testing::InitGoogleTest(&argc, argv);
  auto* watch = new StolenTimeWatch;  // GoogleTest owns it
  testing::UnitTest::GetInstance()->listeners().Append(watch);
  const int status = RUN_ALL_TESTS();

  const char* variable = std::getenv(kAttemptVariable);
  const int attempt = variable != nullptr ? std::atoi(variable) : 1;
  const std::string undecided = watch->undecided();
  if (undecided.empty() || attempt >= kMostAttempts) return status;
  std::cout << "Running again, for the stolen time: " << undecided << '\n' << std::flush;
  setenv(kAttemptVariable, std::to_string(attempt + 1).c_str(), 1);
  execl("/proc/self/exe", argv[0], ("--gtest_filter=" + undecided).c_str(), nullptr);
  return status;
}
