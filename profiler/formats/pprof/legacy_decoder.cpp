// Decodes the encodings that came before profile.proto: machine words for CPU time, and text for the rest. A
// stack is a list of addresses. What those mean follows at the end of the file, as the process's memory map
// or as a table of names, except that Go's text spells each stack out in comments.
#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "platform/number.h"
#include "platform/text.h"
#include "profiler/formats/pprof/decoder.h"

namespace gyre::pprof {
namespace {

using Text = std::string_view;

Text trimmed(Text text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

// Removes all up to the separator from `text`, and returns it.
Text take_until(Text& text, char separator) {
  const Text taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return trimmed(taken);
}

std::vector<Text> words_in(Text text, Text separators = " \t") {
  std::vector<Text> words;
  for (size_t start = 0; (start = text.find_first_not_of(separators, start)) != Text::npos;) {
    words.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    start += words.back().size();
  }
  return words;
}

bool has_text(Text text, Text part) { return text.find(part) != Text::npos; }

std::optional<uint64_t> hex_number(Text word) {
  return parse_number<uint64_t>(word.substr(word.starts_with("0x") ? 2 : 0), 16);
}

// A CPU profile begins with the words 0, 3, 0 (or 1 for Java), the period and 0. Returns their size, or 0.
size_t word_size_of(Text head) {
  for (const size_t size : {4, 8}) {
    std::string start(3 * size, 0);
    start[size] = 3;
    if (head.starts_with(start)) return size;
    start[2 * size] = 1;
    if (head.starts_with(start)) return size;
  }
  return 0;
}

enum class TextKind : uint8_t { kUnknown, kHeap, kContention, kCount, kThreads };

TextKind kind_of_text(Text first_line) {
  if (first_line.starts_with("heap profile:") || first_line.starts_with("--- heapz ")) return TextKind::kHeap;
  if (first_line.starts_with("--- contention") || first_line.starts_with("--- mutex:"))
    return TextKind::kContention;
  if (first_line.starts_with("--- threadz ") || first_line.starts_with("--- Thread "))
    return TextKind::kThreads;
  const auto words = words_in(first_line);
  return words.size() == 4 && words[1] == "profile:" && words[2] == "total" ? TextKind::kCount
                                                                            : TextKind::kUnknown;
}

class LegacyDecoder : public Decoder {
 public:
  explicit LegacyDecoder(Text bytes) : rest_(bytes) {
    if (const size_t size = word_size_of(bytes)) {
      read_words(size);
    } else {
      read_text();
    }
    while (!rest_.empty()) add_mapping_or_name(take_until(rest_, '\n'));
    for (const MappedFile& mapping : description_.mappings) by_address_.push_back(&mapping);
    std::ranges::stable_sort(by_address_, {}, &MappedFile::start);
  }

  bool next(Sample& sample) override {
    if (samples_given_ == samples_.size()) return false;
    sample = std::move(samples_[samples_given_++]);
    return true;
  }

  // An id is an address.
  Location location(uint64_t id) const override {
    if (const auto named = names_.find(id); named != names_.end()) return {.lines = {named->second}};
    const auto above = std::ranges::upper_bound(by_address_, id, {}, &MappedFile::start);
    return {above != by_address_.begin() && id < above[-1]->limit ? above[-1] : nullptr, id};
  }

 private:
  // Each record is a count, a depth and that many addresses. The last is 0, 1, 0.
  void read_words(size_t size) {
    const auto word = [&] {
      if (rest_.size() < size) throw Damage("it ends before its last record");
      uint64_t value = 0;
      std::memcpy(&value, rest_.data(), size);
      rest_.remove_prefix(size);
      return value;
    };
    rest_.remove_prefix(2 * size);
    is_java_ = word() == 1;
    description_.period = word() * 1e3;
    word();
    description_.period_type = {"cpu", "nanoseconds"};
    description_.types = {{"samples", "count"}, description_.period_type};
    for (;;) {
      const double count = word();
      Sample sample{.values = {count, count * description_.period}};
      std::vector<uint64_t>& stack = sample.locations;
      for (uint64_t depth = word(); depth > 0; --depth)
        stack.push_back(stack.empty() ? word() : call_site(word()));
      if (count == 0 && stack == std::vector<uint64_t>{0}) return;
      // The interrupted address can come from both the signal's context and the unwinder.
      if (!is_java_ && stack.size() > 1 && stack[0] == stack[1] + 1) stack.erase(stack.begin() + 1);
      samples_.push_back(std::move(sample));
    }
  }

  // In Java's files an address is only a key of the table of names.
  uint64_t call_site(uint64_t return_address) const { return is_java_ ? return_address : return_address - 1; }

  void read_text() {
    const Text first_line = take_until(rest_, '\n');
    kind_ = kind_of_text(first_line);
    if (kind_ == TextKind::kHeap) describe_heap(first_line);
    if (kind_ == TextKind::kContention)
      description_.types = {{"contentions", "count"}, {"delay", "nanoseconds"}};
    if (kind_ == TextKind::kCount) description_.types = {{words_in(first_line)[0], "count"}};
    if (kind_ == TextKind::kThreads) {
      description_.types = {{"thread", "count"}};
      add_thread_line(first_line);
    }
    while (!rest_.empty()) {
      const Text line = take_until(rest_, '\n');
      if (has_text(line, "--- Memory map: ---") || has_text(line, "MAPPED_LIBRARIES:")) return;
      if (kind_ == TextKind::kThreads) {
        add_thread_line(line);
      } else if (line.starts_with("#\t0x")) {
        add_go_frame(line);
      } else if (!line.empty() && !line.starts_with('#') && !line.starts_with("---")) {
        add_line(line);
      }
    }
  }

  void add_line(Text line) {
    if (is_java_ && line.starts_with("0x")) return add_mapping_or_name(line);
    if (has_text(line, "@")) return add_sample(line);
    if (!has_text(line, "=")) reject(line);
    const Text key = take_until(line, '=');
    const Text value = trimmed(line);
    const auto number = static_cast<double>(parse_number<uint64_t>(value).value_or(0));
    if (key == "format") is_java_ = value == "java";
    if (key == "resolution") description_.types.back().unit = value;
    if (key == "cycles/second") cycles_per_ns_ = number / 1e9;
    if (key == "sampling period") description_.period = number;
    if (key == "ms since reset") description_.duration_ns = number * 1e6;
  }

  [[noreturn]] static void reject(Text line) {
    throw Damage(fmt::format("the line '{}' is no sample", printable(line.substr(0, 60))));
  }

  // "heap profile: 13: 1595680 [47: 2584596] @ heap_v2/524288" has the blocks and bytes in use and allocated,
  // and the mean number of bytes between samples.
  void describe_heap(Text header) {
    constexpr double kJavaPeriod = 512 << 10;
    description_.period_type = {"space", "bytes"};
    description_.types = {{"inuse_objects", "count"}, {"inuse_space", "bytes"}};
    description_.period = kJavaPeriod;
    if (header.starts_with("---")) return;
    const auto words = words_in(header, " :[]@/");
    if (words.size() < 7) reject(header);
    description_.period = words.size() > 7 ? parse_number<uint64_t>(words[7]).value_or(1) : 1;
    if (words[6] == "heap")
      description_.period = std::floor(description_.period / 2);  // Go states twice its rate
    if (!words[6].starts_with("heap")) {
      description_.types = {{"objects", "count"}, {"space", "bytes"}};  // growth or fragmentation
    } else if ((words[4] != words[2] && words[4] != "0") || (words[5] != words[3] && words[5] != "0") ||
               words[6] == "heapprofile") {
      description_.types.insert(description_.types.begin(),
                                {{"alloc_objects", "count"}, {"alloc_space", "bytes"}});
    }
  }

  // "NUMBER... @ ADDRESS..."
  void add_sample(const Text line) {
    Text addresses = line;
    std::vector<double> numbers;
    for (const Text word : words_in(take_until(addresses, '@'), " \t:[]")) {
      const auto number = parse_number<int64_t>(word);
      if (!number) reject(line);
      numbers.push_back(*number);
    }
    if (numbers.size() != (kind_ == TextKind::kCount ? 1U : kind_ == TextKind::kHeap && !is_java_ ? 4U : 2U))
      reject(line);
    Sample& sample = samples_.emplace_back();
    if (kind_ == TextKind::kCount) sample.values = numbers;
    if (kind_ == TextKind::kContention) {
      const double period = std::max(description_.period, 1.0);
      sample.values = {numbers[1] * period,
                       std::trunc(numbers[0] * period / (cycles_per_ns_ > 0 ? cycles_per_ns_ : 1))};
    }
    if (kind_ == TextKind::kHeap) {
      if (description_.types.size() == 4 && !is_java_) add_unsampled(numbers[2], numbers[3], sample);
      add_unsampled(numbers[is_java_ ? 1 : 0], numbers[is_java_ ? 0 : 1], sample);
    }
    for (const Text word : words_in(addresses)) {
      if (!hex_number(word)) reject(line);
      sample.locations.push_back(call_site(*hex_number(word)));
    }
    has_go_frames_ = false;
  }

  // A block was sampled with a chance of 1 - exp(-size / period).
  void add_unsampled(double blocks, double bytes, Sample& sample) const {
    const bool is_sampled = description_.period > 1 && blocks * bytes > 0;
    const double scale = is_sampled ? -1 / std::expm1(-bytes / blocks / description_.period) : 1;
    sample.values.insert(sample.values.end(), {std::trunc(blocks * scale), std::trunc(bytes * scale)});
  }

  // "#  0x4a1b2c  main.work+0x2c  /src/main.go:12", with tabs. These take the place of the sample's
  // addresses.
  void add_go_frame(Text line) {
    constexpr uint64_t kAboveAnyAddress = uint64_t{1} << 63;
    const auto words = words_in(line, "\t");
    if (samples_.empty() || words.size() < 4) return;
    if (!std::exchange(has_go_frames_, true)) samples_.back().locations.clear();
    const uint64_t id = go_frames_.try_emplace(line, kAboveAnyAddress + go_frames_.size()).first->second;
    names_[id] = line_at(words[2].substr(0, words[2].rfind("+0x")), words[3]);
    samples_.back().locations.push_back(id);
  }

  // A thread is a heading, and then lines with addresses or a remark that they are the previous thread's.
  void add_thread_line(Text line) {
    if (line.starts_with("--- Thread ")) return samples_.push_back({.values = {1}});
    if (samples_.empty() || line.starts_with("---")) return;
    if (has_text(line, "same as previous thread") && samples_.size() > 1) {
      samples_.pop_back();
      ++samples_.back().values[0];
    }
    std::vector<uint64_t>& stack = samples_.back().locations;
    for (const Text word : words_in(line, " \t:")) {
      if (const auto address = word.starts_with("0x") ? hex_number(word) : std::nullopt)
        stack.push_back(stack.empty() ? *address : call_site(*address));
    }
  }

  static Location::Line line_at(Text function, Text place) {
    const size_t colon = place.rfind(':');
    if (colon == Text::npos) return {function, place};
    return {function, place.substr(0, colon), 0, parse_number<uint32_t>(place.substr(colon + 1)).value_or(0)};
  }

  // "0x3 com.example.run (Main.java:10)", a line of /proc/PID/maps, or "400000-4c0000: /bin/app".
  void add_mapping_or_name(Text line) {
    if (is_java_) {
      const auto id = hex_number(take_until(line, ' '));
      const size_t bracket = line.ends_with(')') ? line.rfind(" (") : Text::npos;
      const Text place = bracket == Text::npos ? "" : line.substr(bracket + 2, line.size() - bracket - 3);
      if (id) names_[*id] = line_at(trimmed(line.substr(0, bracket)), place);
      return;
    }
    const auto start = hex_number(take_until(line, '-'));
    const auto words = words_in(line, " \t:");
    if (!start || words.size() < 2 || !hex_number(words[0])) return;
    MappedFile mapping{.start = *start, .limit = *hex_number(words[0]), .path = words[1]};
    if (words[1].size() == 4 && words[1].find_first_not_of("rwxps-") == Text::npos) {
      if (!has_text(words[1], "x") || words.size() < 7) return;
      mapping.offset = hex_number(words[2]).value_or(0);
      mapping.path = trimmed(line.substr(words[6].data() - line.data()));
    }
    description_.mappings.push_back(mapping);
  }

  Text rest_;
  TextKind kind_ = TextKind::kUnknown;
  bool is_java_ = false;
  bool has_go_frames_ = false;  // of the last sample
  double cycles_per_ns_ = 0;
  std::vector<Sample> samples_;
  size_t samples_given_ = 0;
  absl::flat_hash_map<uint64_t, Location::Line> names_;
  absl::flat_hash_map<Text, uint64_t> go_frames_;
  std::vector<const MappedFile*> by_address_;
};

}  // namespace

bool begins_legacy_file(std::string_view head) {
  return word_size_of(head) != 0 || kind_of_text(take_until(head, '\n')) != TextKind::kUnknown;
}

std::unique_ptr<Decoder> decode_legacy_file(std::string_view bytes) {
  return std::make_unique<LegacyDecoder>(bytes);
}

}  // namespace gyre::pprof
