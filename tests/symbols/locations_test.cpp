// The strings in which a profile names a frame's function and library.
#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include <random>

#include "json/gecko_location.h"
#include "tests/support/process.h"

namespace gyre::test {
namespace {

// The first release wrote a library's name into a location as it was.
TEST(Locations, AreSplitBeforeTheLibraryThatTheAddressIsIn) {
  for (const std::string library : {"app (1)", "a (in b)", "a:1", "a\nb", "a -> b", "a) (b:1"}) {
    for (const std::string& text :
         {"f(int) (in " + library + ")", "f(int) (" + library + ":7)[0]",
          gecko::function_location("f(int)", library), gecko::function_location("f(int)", library, 7, 0)}) {
      const gecko::Location location = gecko::parse_location(text, library);
      EXPECT_EQ(location.name, "f(int)") << text;
      EXPECT_EQ(location.place, library) << text;
      EXPECT_EQ(location.line, text.ends_with(']') ? 7 : 0) << text;
    }
  }
}

TEST(Locations, AreReadBackByFirefoxProfilersRulesWhateverTheNames) {
  const Strings parts = {"a", " ", "(", ")", " (in ", ":", "1", "[", "]", " + ", " -> ", "0x", "\n"};
  std::mt19937 random(1);
  const auto text = [&] {
    std::string joined;
    for (unsigned count = 1 + random() % 6; count > 0; --count) joined += parts[random() % parts.size()];
    return joined;
  };
  for (int round = 0; round < 20'000; ++round) {
    const std::string name = text();
    const std::string library = text();
    for (const std::string& written :
         {gecko::function_location(name, library), gecko::function_location(name, library, 7, 0)}) {
      const gecko::Location location = gecko::parse_location(written);
      ASSERT_EQ(absl::StrReplaceAll(std::string(location.name), {{"\u200b", ""}, {"␊", "\n"}}), name)
          << written;
      ASSERT_EQ(location.line, written.ends_with(']') ? 7 : 0) << written;
    }
    ASSERT_EQ(gecko::parse_location(gecko::label_location(name)).form, gecko::Location::kLabel) << name;
  }
}

}  // namespace
}  // namespace gyre::test
