#include "profiler/formats/folded/reader.h"

#include <rapidjson/encodedstream.h>

#include <algorithm>

#include "platform/number.h"
#include "platform/text.h"
#include "profiler/formats/input/sums_builder.h"

namespace gyre::folded {
namespace {

using model::FrameKind;

constexpr std::string_view kBlanks = " \t";
constexpr std::string_view kLittleEndianMark = "\xff\xfe";
constexpr std::string_view kBigEndianMark = "\xfe\xff";
constexpr size_t kNowhere = std::string_view::npos;

std::string_view without_last_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

bool is_comment(std::string_view line) {
  return without_last_blanks(line).empty() || line == "#" || line.starts_with("# ") ||
         line.starts_with("// ");
}

struct Line {
  explicit Line(std::string_view text) {
    text = without_last_blanks(text);
    const size_t blank = text.find_last_of(kBlanks);
    if (blank == kNowhere) return;
    stack = without_last_blanks(text.substr(0, blank));
    last_word = text.substr(blank + 1);
  }

  // Also true of what only a person would take for a number, such as "1,200".
  bool has_count() const {
    return last_word.find_first_not_of("0123456789.,'+-eE") == kNowhere &&
           last_word.find_first_of("0123456789") < 2;
  }

  std::string_view stack, last_word;
};

bool begins_json(std::string_view head) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = head.find_first_not_of(kSpace);
  if (first == kNowhere || (head[first] != '{' && head[first] != '[')) return false;
  const size_t second = head.find_first_not_of(kSpace, first + 1);
  return second == kNowhere || std::string_view("\"{}[]").find(head[second]) != kNowhere;
}

class LineReader {
 public:
  LineReader(Destination& destination, const std::string& name)
      : destination_(destination), sums_(destination, name), file_(sums_.file()) {
    file_.sample_types = {{.name = "samples", .role = model::SampleType::kSamples}};
    file_.default_type = 0;
    thread_ = sums_.thread({});
  }

  // The bytes may end anywhere in a line.
  void add(std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t end =
          std::ranges::find_if(bytes, [](char byte) { return byte == '\n' || byte == '\r'; }) - bytes.begin();
      line_.append(bytes.substr(0, end));
      if (line_.size() > json::kMaxTokenBytes)
        reject(fmt::format("it is longer than the limit of {} MiB", json::kMaxTokenBytes >> 20));
      if (end == bytes.size()) return;
      const bool is_half_of_crlf = line_.empty() && bytes[end] == '\n' && last_ending_ == '\r';
      if (!is_half_of_crlf) end_line();
      last_ending_ = bytes[end];
      bytes.remove_prefix(end + 1);
    }
  }

  void finish() {
    end_line();
    if (stacks_ == 0) fail("{} has no line that is a stack and a count", file_.path);
    if (stacks_ > 1 && stacks_with_two_counts_ == stacks_) {
      fail(
          "{} has two counts on each line, as a difference of two profiles does (`gyre diff` compares the "
          "two)",
          file_.path);
    }
    if (others_ > 0) {
      file_.notes.push_back(fmt::format("Left out for want of a count: {}, starting with line {}.",
                                        count_text(others_, "line"), first_other_));
    }
    sums_.finish();
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    fail("{}, line {}: {}", file_.path, line_number_, problem);
  }

  void end_line() {
    // Files that were joined with `cat` have a byte-order mark where each began.
    if (line_.starts_with("\xef\xbb\xbf")) line_.erase(0, 3);
    if (!is_comment(line_)) add_line(Line(line_));
    line_.clear();
    ++line_number_;
  }

  void add_line(const Line& line) {
    if (!line.has_count()) {
      if (others_++ == 0) first_other_ = line_number_;
      return;
    }
    const auto count = parse_number<double>(line.last_word);
    if (!count || std::abs(*count) > 0x1p63) {
      reject(fmt::format("its count '{}' is out of range, or not written like 1200 or 0.5",
                         printable(line.last_word.substr(0, 40))));
    }
    ++stacks_;
    if (Line(line.stack).has_count()) ++stacks_with_two_counts_;
    SumsBuilder::Path path;
    for (std::string_view rest = line.stack; !rest.empty();) {
      const std::string_view name = rest.substr(0, rest.find(';'));
      rest.remove_prefix(std::min(name.size() + 1, rest.size()));
      if (name.empty()) continue;
      auto known = frames_.find(name);
      if (known == frames_.end())
        known = frames_.emplace(destination_.tables.text(name), add_frame(name)).first;
      sums_.extend(path, known->second, {&known->second, 1});
    }
    sums_.add(thread_, 0, {.stack = path.stack, .value = *count, .count = *count, .picks = *count});
  }

  // perf's scripts and async-profiler end a name with its kind of code, as in "read_[k]".
  uint32_t add_frame(std::string_view name) {
    if (const auto frame = python_frame(name)) return destination_.tables.frame(*frame);
    FrameKind kind = FrameKind::kUserCode;
    if (name.ends_with("_[k]")) kind = FrameKind::kKernel;
    if (name.ends_with("_[j]") || name.ends_with("_[i]")) kind = FrameKind::kGenerated;
    return destination_.tables.frame(
        {.function = destination_.tables.function({name}), .category = destination_.category(kind)});
  }

  // py-spy writes "parse (job.py:12)", which would make a function of each line.
  std::optional<model::Frame> python_frame(std::string_view text) {
    const size_t bracket = text.find(" (");
    if (bracket == kNowhere || !text.ends_with(')')) return std::nullopt;
    std::string_view file = text.substr(bracket + 2, text.size() - bracket - 3);
    const size_t colon = file.rfind(':');
    const auto line = colon == kNowhere ? std::nullopt : parse_number<uint32_t>(file.substr(colon + 1));
    if (line) file = file.substr(0, colon);
    const bool is_made_at_run_time = file.starts_with('<') && file.ends_with('>');
    if (!file.ends_with(".py") && !(line && is_made_at_run_time)) return std::nullopt;
    return model::Frame{
        .function = destination_.tables.function({.name = text.substr(0, bracket), .file = file}),
        .line = line.value_or(0),
        .category = destination_.tables.category({FrameKind::kScript, "Python"})};
  }

  Destination& destination_;
  SumsBuilder sums_;
  model::File& file_;
  uint32_t thread_;
  absl::flat_hash_map<std::string_view, uint32_t> frames_;
  std::string line_;
  char last_ending_ = 0;
  size_t line_number_ = 1;
  size_t stacks_ = 0, stacks_with_two_counts_ = 0, others_ = 0, first_other_ = 0;
};

// An output stream for RapidJSON.
struct LineOutput {
  using Ch = char;
  void Put(char byte) { lines.add({&byte, 1}); }
  LineReader& lines;
};

// PowerShell saves a command's output as UTF-16.
template <class Encoding>
void add_utf16(json::JsonInput& input, LineReader& lines) {
  LineOutput output{lines};
  rapidjson::EncodedInputStream<Encoding, json::JsonInput> text(input);
  while (text.Peek() != 0 || !input.head().empty()) {
    if (!rapidjson::Transcoder<Encoding, rapidjson::UTF8<>>::Transcode(text, output))
      input.reject("it is not valid UTF-16");
  }
}

bool begins_text(std::string_view head) {
  if (begins_json(head) || std::ranges::any_of(head, [](unsigned char byte) { return byte < '\t'; }))
    return false;
  const bool has_calls = head.find(';') != kNowhere;
  size_t stacks = 0, others = 0;
  while (!head.empty()) {
    const std::string_view line = head.substr(0, head.find_first_of("\r\n"));
    const bool may_be_cut = line.size() == head.size();
    head.remove_prefix(std::min(line.size() + 1, head.size()));
    if (is_comment(line)) continue;
    // One deep stack can be longer than the head.
    constexpr std::ptrdiff_t kDeep = 100;
    if (Line(line).has_count() || (may_be_cut && std::ranges::count(line, ';') > kDeep && line[0] != '<')) {
      ++stacks;
    } else if (!may_be_cut) {
      ++others;
    }
  }
  return stacks > 0 && (has_calls ? stacks >= others : others == 0);
}

}  // namespace

bool begins_file(std::string_view head) {
  if (!head.starts_with(kLittleEndianMark) && !head.starts_with(kBigEndianMark)) return begins_text(head);
  // Only ASCII characters tell the format.
  const size_t high = head.starts_with(kLittleEndianMark) ? 1 : 0;
  std::string ascii;
  for (size_t i = 2; i + 1 < head.size(); i += 2) ascii += head[i + high] == 0 ? head[i + 1 - high] : '?';
  return begins_text(ascii);
}

void read_profile(json::JsonInput& input, Destination& destination) {
  LineReader lines(destination, input.name());
  if (input.head().starts_with(kLittleEndianMark)) add_utf16<rapidjson::UTF16LE<char16_t>>(input, lines);
  if (input.head().starts_with(kBigEndianMark)) add_utf16<rapidjson::UTF16BE<char16_t>>(input, lines);
  for (; !input.head().empty(); input.skip_head()) lines.add(input.head());
  lines.finish();
}

}  // namespace gyre::folded
