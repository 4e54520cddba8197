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

std::string describe_hottest(const Summary& summary) {
  std::vector<std::pair<int64_t, std::pair<std::string, std::string>>> functions;
  functions.reserve(summary.self_time.size());
  for (const auto& [function, time] : summary.self_time) functions.emplace_back(-time, function);
  std::ranges::sort(functions);
  functions.resize(std::min(functions.size(), kHottest));
  std::string text;
  for (const auto& [time, function] : functions) {
    constexpr size_t kLongestName = 120;
    text += fmt::format("  {:5.1f}%  {}{}  ({})\n", -100.0 * time / summary.cpu_time,
                        printable(std::string_view(function.first).substr(0, kLongestName)),
                        function.first.size() > kLongestName ? "..." : "", printable(function.second));
  }
  return text;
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

void SummaryTally::add_part(const model::Profile& profile, const model::Thread& part) {
  locks_.add_part(profile, part);
  self_time_.resize(profile.functions.size());
  unnamed_time_.resize(profile.functions.size());
  part.spans.for_each([&](const model::Span& span) {
    (span.is_wait() ? counts_.waiting_rows : counts_.running_rows) += span.samples;
    if (span.is_wait()) return;
    const auto duration = static_cast<int64_t>(span.cpu_ns);
    counts_.cpu_time += duration;
    if (const auto gap = model::gap_of(profile.category(span.stack)))
      counts_.gaps[static_cast<size_t>(*gap)] += duration;
    if (span.activity == model::Span::kUser) {
      ++counts_.user_stacks;
      counts_.user_time += duration;
    }
    // The time goes to the innermost real function, and not to a label or an inlined call.
    uint32_t stack = span.stack;
    while (profile.stacks[stack].prefix != model::kNone &&
           (profile.leaf(stack).inline_depth > 0 || profile.category(stack).kind == model::FrameKind::kLabel))
      stack = profile.stacks[stack].prefix;
    const uint32_t function = profile.leaf(stack).function;
    self_time_[function] += duration;
    // Time that a script's frames explain needs no debug package.
    if (profile.functions[function].lacks_symbol && !has_script_frame(profile, stack))
      unnamed_time_[function] += duration;
  });
}

Summary SummaryTally::summary(const model::Profile& profile) const {
  Summary summary = counts_;
  summary.notes = profile.files.front().notes;
  summary.lock_lines = locks_.describe();
  summary.losses = model::loss_counts(profile.files.front());
  for (size_t index = 0; index < self_time_.size(); ++index) {
    if (self_time_[index] == 0) continue;
    const model::Function& function = profile.functions[index];
    const std::pair<std::string, std::string> name(function.name, function.library);
    summary.self_time[{name.first, name.second.empty() ? "no stack" : name.second}] += self_time_[index];
    if (function.lacks_symbol && unnamed_time_[index] != 0)
      summary.unnamed_time[name.second] += unnamed_time_[index];
  }
  return summary;
}

std::string describe(const Summary& summary, const std::string& path, const std::string& clock,
                     const std::vector<std::string>& notes) {
  std::string text = fmt::format(
      "gyre: wrote {}\n  {} in {:.2f} s of CPU time and {} of waits, from {} in {}\n",
      printable(output_name(path)), count_text(summary.running_rows, "sample"), summary.cpu_time / 1e9,
      summary.waiting_rows, count_text(summary.threads, "thread"), count_text(summary.processes, "process"));
  if (summary.user_time > 0) {
    text += fmt::format("  real rate: {:.0f} Hz, on the {} clock\n",
                        1e9 * summary.user_stacks / summary.user_time, clock);
  }
  text += describe_losses(summary);
  for (const std::string& note : notes) text += fmt::format("  note: {}\n", printable(note));
  text += describe_hottest(summary) + describe_unnamed(summary);
  for (const std::string& line : summary.lock_lines) text += fmt::format("  {}\n", printable(line));
  if (summary.running_rows + summary.waiting_rows == 0)
    text += "  it has no samples: the recording was too short, or no thread matches GYRE_THREADS\n";
  if (path == "-") return text;
  if (is_pprof(path)) return text + fmt::format("  open it with: go tool pprof {}\n", shell_word(path));
  return text + fmt::format("  open it with: gyre view {}   (or load it at https://profiler.firefox.com)\n",
                            shell_word(path));
}

}  // namespace gyre::collector
