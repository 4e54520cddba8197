#include "platform/cpu/aarch64/spare_registers.h"

#include <gtest/gtest.h>

#include <vector>

namespace gyre::cpu::a64 {
namespace {

constexpr uint32_t kReturn = 0xd65f03c0;
constexpr uint32_t kCall = 0x94000211;              // bl, with bits that look like x16 and x17
constexpr uint32_t kTestForError = 0xb140041f;      // cmn x0, #1, lsl #12
constexpr uint32_t kSkipOneIfHigher = 0x54000048;   // b.hi .+8
constexpr uint32_t kCopyX17 = 0xaa1103e1;           // mov x1, x17
constexpr uint32_t kLoadBoth = 0xa94047f0;          // ldp x16, x17, [sp]
constexpr uint32_t kLoadThroughX16 = 0xf9400210;    // ldr x16, [x16]
constexpr uint32_t kStoreX17AsSecond = 0xa90047e0;  // stp x0, x17, [sp]
constexpr uint32_t kJumpByX1 = 0xd61f0020;
constexpr uint32_t kJumpToItself = 0x14000000;

bool has_spare_pair(const std::vector<uint32_t>& code) {
  return are_spare(1U << 16 | 1U << 17, 0, [&](uint64_t address) {
    return Word{address / kSize < code.size() ? code[address / kSize] : 0};
  });
}

TEST(SpareRegisters, AreSoUpToAReturnACallOrALoad) {
  EXPECT_TRUE(has_spare_pair({kReturn}));
  EXPECT_TRUE(has_spare_pair({kTestForError, kSkipOneIfHigher, kReturn, kCall, kCopyX17}));
  EXPECT_TRUE(has_spare_pair({kLoadBoth, kCopyX17}));
}

TEST(SpareRegisters, AreNotIfAnyPathReadsThem) {
  EXPECT_FALSE(has_spare_pair({kCopyX17, kReturn}));
  EXPECT_FALSE(has_spare_pair({kSkipOneIfHigher, kReturn, kCopyX17, kReturn}));
  EXPECT_FALSE(has_spare_pair({kLoadThroughX16, kReturn}));
  EXPECT_FALSE(has_spare_pair({kStoreX17AsSecond, kReturn}));
}

TEST(SpareRegisters, AreNotIfAPathCannotBeFollowed) {
  EXPECT_FALSE(has_spare_pair({kJumpByX1}));
  EXPECT_FALSE(has_spare_pair({kJumpToItself}));
  EXPECT_FALSE(has_spare_pair({kTestForError}));
}

}  // namespace
}  // namespace gyre::cpu::a64
