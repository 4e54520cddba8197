#include "profiler/collector/resolver/summary.h"

#include <absl/strings/str_join.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "platform/io/output_file.h"
#include "platform/text.h"
#include "profiler/formats/formats.h"
#include "profiler/symbols/elf/debuginfod.h"

namespace gyre::collector {
namespace {

constexpr size_t kHottest = 5;
constexpr size_t kLongestWaits = 3;
constexpr int64_t kLeastWait = 20'000'000;
constexpr double kBusyShare = 0.02;

std::string describe_losses(const Summary& summary) {
  std::vector<std::string> losses = model::describe_each(summary.losses);
  const std::vector<std::string> gaps = model::describe_gaps(summary.gaps, summary.cpu_time);
  const int64_t missing = model::total_of(summary.gaps);
  if (!gaps.empty()) losses.push_back(fmt::format("the stacks of {:.0f} ms of CPU time", missing / 1e6));
  std::string text;
  // Rounded down, so that 100% means all.
  if (summary.cpu_time > 0) {
    text = fmt::format("  {:.1f}% of the CPU time has a stack\n",
                       std::floor(1000.0 * (summary.cpu_time - missing) / summary.cpu_time) / 10);
  }
  text += fmt::format("  lost: {}\n", losses.empty() ? "nothing" : absl::StrJoin(losses, "; "));
  for (const std::string& gap : gaps) text += fmt::format("    {}\n", gap);
  return text;
}

std::string describe_function(const ChargedTime& entry) {
  constexpr size_t kLongestName = 120;
  return fmt::format("{}{}  ({})", printable(std::string_view(entry.function).substr(0, kLongestName)),
                     entry.function.size() > kLongestName ? "..." : "", printable(entry.place));
}

std::string describe_own_code(const Summary& summary) {
  std::string text;
  if (!summary.hottest.empty()) {
    text = summary.has_own_code ? "  CPU time in your code, with the libraries that it calls:\n"
                                : "  CPU time in installed code, as none is yours:\n";
  }
  for (const ChargedTime& entry : summary.hottest)
    text += fmt::format("  {:6.1f}%  {}\n", 100.0 * entry.time / summary.cpu_time, describe_function(entry));
  if (!summary.longest_waits.empty()) text += "  waits, summed over the threads:\n";
  for (const ChargedTime& entry : summary.longest_waits)
    text += fmt::format("  {:5.2f} s  {}  {}\n", entry.time / 1e9, describe_function(entry), entry.kind);
  return text;
}

void keep_largest(std::vector<ChargedTime>& entries, size_t count) {
  std::ranges::sort(entries, {}, [](const ChargedTime& entry) {
    return std::tuple<int64_t, std::string_view, std::string_view>(-entry.time, entry.function, entry.place);
  });
  entries.erase(entries.begin() + std::min(entries.size(), count), entries.end());
}

std::string describe_unnamed(const Summary& summary) {
  std::string text;
  for (const auto& [library, time] : summary.unnamed_time) {
    const double share = static_cast<double>(time) / summary.cpu_time;
    if (share >= kBusyShare)
      text += fmt::format("{}{} ({:.0f}%)", text.empty() ? "" : ", ", printable(library), 100 * share);
  }
  if (text.empty()) return "";
  return fmt::format(
      "  no symbols for {}: install their debug packages, or {}\n", text,
      symbols::lacks_debuginfod_client() ? "debuginfod-find to use DEBUGINFOD_URLS" : "set DEBUGINFOD_URLS");
}

std::string describe_unread(const Summary& summary) {
  std::string text;
  for (const auto& [runtime, time] : summary.unread_time) {
    const double share = static_cast<double>(time) / summary.cpu_time;
    if (share >= kBusyShare)
      text += fmt::format("  the frames of {} are missing ({:.0f}%): {}\n", runtime->language, 100 * share,
                          runtime->advice);
  }
  return text;
}

// The runtime whose own code is running, or which has called the unnamed code that is.
const runtimes::UnreadRuntime* unread_runtime_of(const model::Profile& profile, uint32_t stack) {
  const bool is_unnamed = profile.category(stack).kind == model::FrameKind::kOther;
  for (; stack != model::kNone; stack = is_unnamed ? profile.stacks[stack].prefix : model::kNone) {
    if (const auto* runtime =
            runtimes::unread_runtime_in(profile.functions[profile.leaf(stack).function].library))
      return runtime;
  }
  return nullptr;
}

bool has_script_frame(const model::Profile& profile, uint32_t stack) {
  while (stack != model::kNone && profile.category(stack).kind != model::FrameKind::kScript)
    stack = profile.stacks[stack].prefix;
  return stack != model::kNone;
}

std::string shell_word(const std::string& path) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::strchr("/._-+", byte) != nullptr;
  };
  if (std::ranges::all_of(path, is_plain)) return path;
  std::string word = "'";
  for (const char byte : printable(path)) word += byte == '\'' ? std::string("'\\''") : std::string(1, byte);
  return word + "'";
}

}  // namespace

void SummaryTally::add_process(const model::Profile& profile) {
  if (profile.processes.front().pid.starts_with('0')) return;  // it stands in for unseen children
  counts_.threads += profile.threads.size();
  // The programs that it runs by exec have a suffix.
  counts_.processes += profile.processes.front().pid.find('.') == std::string::npos ? 1 : 0;
}

SummaryTally::Line SummaryTally::line_of(const model::Profile& profile, uint32_t stack) {
  const model::Frame& frame = profile.leaf(own_.innermost(stack));
  const bool is_own = own_.has_own_frame(stack);
  counts_.has_own_code |= is_own;
  return {frame.function, frame.line, !is_own};
}

void SummaryTally::add_part(const model::Profile& profile, const model::Thread& part, bool stacks_end) {
  locks_.add_part(profile, part);
  unnamed_time_.resize(profile.functions.size());
  part.spans.for_each([&](const model::Span& span) {
    (span.is_wait() ? counts_.waiting_rows : counts_.running_rows) += span.samples;
    if (span.is_wait() && !model::is_idle(profile, span.stack)) {
      wait_time_[{line_of(profile, span.stack), model::kind_of_wait(profile, span.stack)}] +=
          std::llround(span.intervals * profile.files.front().interval * 1e6);
    }
    if (span.is_wait()) return;
    const auto duration = static_cast<int64_t>(span.cpu_ns);
    if (const auto gap = model::gap_of(profile.category(span.stack)))
      counts_.gaps[static_cast<size_t>(*gap)] += duration;
    if (span.activity == model::Span::kUser) {
      ++counts_.user_stacks;
      counts_.user_time += duration;
    }
    // As in the file, the time of a span that is too short for a row goes to its thread's next.
    rowless_time_ += duration;
    if (span.samples > 0) {
      counts_.cpu_time += rowless_time_;
      cpu_time_[line_of(profile, span.stack)] += std::exchange(rowless_time_, 0);
    }
    // It is the innermost real function that may lack a symbol, and not a label or an inlined call.
    uint32_t stack = span.stack;
    while (profile.stacks[stack].prefix != model::kNone &&
           (profile.leaf(stack).inline_depth > 0 || profile.category(stack).kind == model::FrameKind::kLabel))
      stack = profile.stacks[stack].prefix;
    const uint32_t function = profile.leaf(stack).function;
    if (const auto* runtime = unread_runtime_of(profile, stack)) {
      if (runtime->interprets || profile.category(stack).kind == model::FrameKind::kOther)
        counts_.unread_time[runtime] += duration;
    } else if (profile.functions[function].lacks_symbol && !has_script_frame(profile, stack)) {
      unnamed_time_[function] += duration;  // time that a script's frames explain needs no debug package
    }
  });
  if (stacks_end) own_.forget_stacks();
}

std::vector<ChargedTime> SummaryTally::hottest(const model::Profile& profile) const {
  struct Function {
    int64_t time = 0;
    std::pair<int64_t, uint32_t> hottest_line = {};  // its time and its number
    bool is_stand_in = true;
  };
  std::map<uint32_t, Function> functions;
  for (const auto& [where, time] : cpu_time_) {
    const auto [index, line, is_stand_in] = where;
    Function& function = functions[index];
    function.time += time;
    function.is_stand_in &= is_stand_in;
    if (line != 0) function.hottest_line = std::max(function.hottest_line, {time, line});
  }
  std::vector<ChargedTime> entries;
  for (const auto& [index, sums] : functions) {
    const model::Function& function = profile.functions[index];
    if (sums.time > 0) {
      entries.push_back({sums.time, std::string(function.name),
                         model::place_in_code(function, sums.hottest_line.second,
                                              sums.is_stand_in && counts_.has_own_code)});
    }
  }
  keep_largest(entries, kHottest);
  return entries;
}

std::vector<ChargedTime> SummaryTally::longest_waits(const model::Profile& profile) const {
  std::vector<ChargedTime> entries;
  for (const auto& [wait, time] : wait_time_) {
    if (time < kLeastWait) continue;
    const auto [index, line, is_stand_in] = wait.first;
    const model::Function& function = profile.functions[index];
    entries.push_back({time, std::string(function.name),
                       model::place_in_code(function, line, is_stand_in && counts_.has_own_code),
                       std::string(wait.second)});
  }
  keep_largest(entries, kLongestWaits);
  return entries;
}

Summary SummaryTally::summary(const model::Profile& profile) const {
  Summary summary = counts_;
  summary.notes = profile.files.front().notes;
  summary.lock_lines = locks_.describe();
  summary.losses = model::loss_counts(profile.files.front());
  summary.hottest = hottest(profile);
  summary.longest_waits = longest_waits(profile);
  for (size_t index = 0; index < unnamed_time_.size(); ++index) {
    const model::Function& function = profile.functions[index];
    if (function.lacks_symbol && unnamed_time_[index] != 0)
      summary.unnamed_time[std::string(function.library)] += unnamed_time_[index];
  }
  return summary;
}

std::string describe(const Summary& summary, const std::string& path, const std::string& clock,
                     const std::vector<std::string>& notes) {
  std::string text = fmt::format(
      "gyre: wrote {}\n  {} in {:.2f} s of CPU time and {} of waits, from {} in {}\n",
      printable(output_name(path)), count_text(summary.running_rows, "sample"), summary.cpu_time / 1e9,
      summary.waiting_rows, count_text(summary.threads, "thread"), count_text(summary.processes, "process"));
  text += describe_own_code(summary);
  for (const std::string& line : summary.lock_lines) text += fmt::format("  {}\n", printable(line));
  if (summary.user_time > 0) {
    text += fmt::format("  real rate: {:.0f} Hz, on the {} clock\n",
                        1e9 * summary.user_stacks / summary.user_time, clock);
  }
  text += describe_losses(summary);
  for (const std::string& note : notes) text += fmt::format("  note: {}\n", printable(note));
  text += describe_unread(summary) + describe_unnamed(summary);
  if (summary.running_rows + summary.waiting_rows == 0)
    text += "  it has no samples: the recording was too short, or no thread matches GYRE_THREADS\n";
  if (path == "-") return text;
  if (is_pprof(path)) return text + fmt::format("  open it with: go tool pprof {}\n", shell_word(path));
  return text + fmt::format("  open it with: gyre view {}   (or load it at https://profiler.firefox.com)\n",
                            shell_word(path));
}

}  // namespace gyre::collector
