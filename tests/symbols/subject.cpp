#include "tests/symbols/subject.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <sstream>

#include "platform/error.h"
#include "tests/support/paths.h"

namespace gyre::test {

std::shared_ptr<symbols::ObjectFile> open_object(const std::string& path, const std::string& root) {
  return symbols::ObjectFile::open(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)), path, root);
}

Strings names_at(symbols::ObjectFile& object, uint64_t address) {
  Strings names;
  for (const symbols::SourceFrame& frame : object.resolve(address)) names.push_back(frame.function);
  return names;
}

uint64_t address_of(const std::string& path, const std::string& symbol) {
  const std::string table = output_of({"sh", "-c", "nm $0; nm -D --without-symbol-versions $0; true", path});
  const size_t end = table.find(" " + symbol + "\n");
  if (end == std::string::npos) fail("{} has no symbol {}", path, symbol);
  return std::stoull(table.substr(table.rfind('\n', end) + 1, 16), nullptr, 16);
}

Subject::Subject(const std::string& compiler, const std::string& more_files) {
  directory.copy(source_path("tests/symbols/programs/sites.cpp"));
  shell(compiler + " sites.cpp -o app " + more_files);
  std::istringstream lines(output_of({path}));
  std::string tag;
  for (Site site = {0, {0, 0, 0}};
       lines >> tag >> site.address >> site.lines[0] >> site.lines[1] >> site.lines[2];) {
    std::erase((sites[tag] = site).lines, 0);
  }
}

void Subject::shell(const std::string& command) const {
  output_of({"sh", "-c", command}, {.cwd = directory.path()});
}

void Subject::split_off_debug_file() const {
  shell("objcopy --only-keep-debug app app.debug && strip app && objcopy --add-gnu-debuglink=app.debug app");
}

void expect_all_frames(const Subject& subject, const std::string& root) {
  using testing::ElementsAre;
  using testing::MatchesRegex;
  const auto object = open_object(subject.path, root);
  const auto names = [&](const char* tag) { return names_at(*object, subject[tag]); };
  EXPECT_THAT(names("main"), ElementsAre("main"));
  EXPECT_THAT(names("method"), ElementsAre(kTotal));
  EXPECT_THAT(names("inlined"), ElementsAre(kTotal, "shop::Cart::subtotal(shop::Item const&, int) const",
                                            "shop::weigh<int>(int, int, int)"));
  EXPECT_THAT(names("static"), ElementsAre(kCheckout));
  EXPECT_THAT(names("static_inlined"),
              ElementsAre(kCheckout, "shop::discount(shop::Item const*, unsigned long, int)"));
  EXPECT_THAT(
      names("anonymous_inlined"),
      ElementsAre(
          kCheckout,
          "shop::(anonymous namespace)::Till::ring(void (*)(char const*, int, int, int), int) const"));
  // Clang numbers the lambdas of an ordinary function instead.
  EXPECT_THAT(names("lambda"),
              ElementsAre(MatchesRegex(
                  R"(shop::browse\(int\)::(\{lambda\(int\)#1\}|\$_0)::operator\(\)\(int\) const)")));
  EXPECT_THAT(
      names("lambda_inlined"),
      ElementsAre(
          "shop::browse(int)",
          MatchesRegex(
              R"(shop::browse\(int\)::(\{lambda\(double, int\).*\}|\$_1)::operator\(\)\(double, int\) const)")));
  EXPECT_THAT(names("cold"), ElementsAre("shop::refund(int)"));

  for (const auto& [tag, site] : subject.sites) {
    std::vector<uint32_t> lines;
    for (const symbols::SourceFrame& frame : object->resolve(site.address)) {
      lines.push_back(frame.line);
      EXPECT_EQ(frame.file, subject.source) << tag;
      EXPECT_THAT(frame.line - frame.function_line, testing::Le(9U)) << tag;
      EXPECT_TRUE(frame.named) << tag;
    }
    EXPECT_EQ(lines, site.lines) << tag;
  }
}

}  // namespace gyre::test
