#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/error.h"
#include "platform/io/output_file.h"
#include "platform/text.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace gyre::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

auto fails_with(const std::string& path, const char* cause) {
  return testing::ThrowsMessage<Error>(AllOf(HasSubstr(path), HasSubstr(cause)));
}

void write_whole(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

TEST(Text, ValidUtf8KeepsCharactersAndReplacesEachOtherByte) {
  EXPECT_EQ(valid_utf8("aé€😀"), "aé€😀");
  EXPECT_EQ(valid_utf8(std::string("a\0b", 3)), std::string("a\0b", 3));
  EXPECT_EQ(valid_utf8("x\xffy"), "x\ufffdy");
  EXPECT_EQ(valid_utf8("cut \xe2\x82"), "cut \ufffd\ufffd");
  EXPECT_EQ(valid_utf8("overlong \xc0\xaf"), "overlong \ufffd\ufffd");
  EXPECT_EQ(valid_utf8("surrogate \xed\xa0\x80"), "surrogate \ufffd\ufffd\ufffd");
}

TEST(Text, PrintableLeavesNothingThatATerminalObeys) {
  EXPECT_EQ(printable("\x1b[2J\n\x7f é"), "\\x1b[2J\\x0a\\x7f é");
  EXPECT_EQ(printable("\xc2\x9b"), "\\x9b");
  EXPECT_EQ(printable("\x9b"), "\ufffd");
}

TEST(Text, PrintableEscapesWhatReordersALineAndKeepsRightToLeftLetters) {
  EXPECT_EQ(printable("\u061c\u200e\u200f\u202a\u202e\u202c\u202c\u2066\u2069\u2028"),
            R"(\u061c\u200e\u200f\u202a\u202e\u202c\u202c\u2066\u2069\u2028)");
  EXPECT_EQ(printable("\u05e9\u0633\u200d\u202f"), "\u05e9\u0633\u200d\u202f");
}

TEST(Text, DurationsNeedAUnit) {
  EXPECT_EQ(parse_duration("250us"), 250'000);
  EXPECT_EQ(parse_duration("1.5ms"), 1'500'000);
  EXPECT_EQ(parse_duration("30s"), 30'000'000'000);
  EXPECT_EQ(parse_duration("5m"), 300'000'000'000);
  EXPECT_EQ(parse_duration("2h"), 7'200'000'000'000);
  for (const char* bad : {"", "5", "ms", "-1s", "1 s", "1sec", "1e3s", "infs", "nans", "99999999999h"})
    EXPECT_EQ(parse_duration(bad), std::nullopt) << bad;
}

TEST(Text, SizesCountInPowersOfTwo) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("512K"), 524'288U);
  EXPECT_EQ(parse_size("1.5M"), 1'572'864U);
  EXPECT_EQ(parse_size("1G"), 1'073'741'824U);
  for (const char* bad : {"", "M", "-8M", "8X", "8M ", "99999999999999G"})
    EXPECT_EQ(parse_size(bad), std::nullopt) << bad;
}

TEST(OutputFile, IsCompressedOnlyIfItsNameSaysSo) {
  const TempDir dir;
  write_whole(dir / "a.json", "text");
  write_whole(dir / "a.json.gz", "text");
  EXPECT_EQ(output_of({"cat", dir / "a.json"}), "text");
  EXPECT_EQ(output_of({"gzip", "-dc", dir / "a.json.gz"}), "text");
}

TEST(OutputFile, LeavesTheOlderFileAloneUntilCommitted) {
  const TempDir dir;
  const std::string path = dir.write("out", "old");
  OutputFile(path).write(std::string(1 << 20, 'x'));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_THAT(dir.list(), ElementsAre("out"));
  write_whole(path, "new");
  EXPECT_EQ(read_file(path), "new");
}

TEST(OutputFile, IsPrivateWhateverTheUmask) {
  const TempDir dir;
  for (const mode_t mask : {0, 0777}) {
    const mode_t old = umask(mask);
    write_whole(dir / "out", "text");
    umask(old);
    EXPECT_EQ(output_of({"stat", "-c%a", dir / "out"}), "600\n");
  }
}

TEST(OutputFile, WritesThroughALink) {
  const TempDir dir;
  ASSERT_EQ(symlink(dir.write("real", "old").c_str(), (dir / "link").c_str()), 0);
  write_whole(dir / "link", "new");
  EXPECT_EQ(read_file(dir / "real"), "new");
}

TEST(OutputFile, NamesTheFileAndTheCauseOfAFailure) {
  const TempDir dir;
  EXPECT_THAT([&] { write_whole(dir / "no/out", ""); }, fails_with(dir / "no/out", "No such file"));
  EXPECT_THAT([&] { write_whole(dir.path(), ""); }, fails_with(dir.path(), "Is a directory"));
  EXPECT_THAT([] { write_whole("/dev/full", "text"); }, fails_with("/dev/full", "No space left"));
}

TEST(InputFile, ReadsGzipByItsContentAndRefusesItCutOrDamaged) {
  const TempDir dir;
  std::string packed = output_of({"gzip"}, {.input = "some text"});
  EXPECT_EQ(read_file(dir.write("whole", packed)), "some text");
  EXPECT_EQ(read_file(dir.write("joined", packed + packed + std::string(9, '\0'))), "some textsome text");
  EXPECT_EQ(read_file(dir.write("plain.gz", "some text")), "some text");
  EXPECT_THAT([&] { read_file(dir.write("cut", packed.substr(0, packed.size() - 3))); },
              fails_with(dir / "cut", "truncated"));
  packed[packed.size() - 6] ^= 1;
  EXPECT_THAT([&] { read_file(dir.write("bad", packed)); }, fails_with(dir / "bad", "damaged"));
  EXPECT_THAT([&] { read_file(dir / "none"); }, fails_with(dir / "none", "No such file"));
}

}  // namespace
}  // namespace gyre::test
