#include "profiler/collector/streamer/summary.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "platform/text.h"
#include "profiler/collector/streamer/thread_tables.h"

namespace gyre::collector {
namespace {

constexpr size_t kHottest = 5;
constexpr double kBusyShare = 0.02;

struct LossName {
  const char* key;
  const char* thing;  // that is counted
  const char* rest;
};

constexpr LossName kLossNames[Loss::kCauses] = {
    {"ringLapped", "sample", ", as the ring lapped (raise GYRE_BUFFER)"},
    {"markersLost", "marker", ", as the ring lapped (raise GYRE_BUFFER)"},
    {"stackCut", "stack", " cut in the middle, being too deep"},
    {"unwindFailed", "stack", " where unwinding failed before the root"},
    {"threadsNotSampled", "thread", " not sampled"},
    {"processesNotSampled", "process", " not sampled"},
    {"historyTrimmed", "sample", " older than GYRE_HISTORY keeps"},
    {"waitsThinned", "row", " of long waits, thinned to keep the file loadable"},
    {"waitsNotSampled", "thread", " whose waits were not sampled"},
    {"filesNotWritten", "earlier file", " that could not be written"},
};

std::string describe_losses(const LossCounts& losses) {
  const std::string text = absl::StrJoin(describe_each(losses), "; ");
  return fmt::format("  lost: {}\n", text.empty() ? "nothing" : text);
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
    const std::string name = function.first.size() > kLongestName
                                 ? fmt::format("{}...", function.first.substr(0, kLongestName))
                                 : function.first;
    text += fmt::format("  {:5.1f}%  {}  ({})\n", -100.0 * time / summary.cpu_time, printable(name),
                        printable(function.second));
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
  return text.empty()
             ? ""
             : fmt::format("  no symbols for {}: install their debug packages, or set DEBUGINFOD_URLS\n",
                           text);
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

void Summary::add_self_time(const Segment& segment, uint32_t stack, int64_t duration) {
  const Frame& leaf = segment.frames[segment.stacks[stack].second];
  if (leaf.kind == Frame::kLabel && segment.stacks[stack].first != kNone) {
    return add_self_time(segment, segment.stacks[stack].first, duration);
  }
  if (leaf.kind == Frame::kNative) {
    Module& module = *segment.modules[leaf.owner];
    const symbols::SourceFrame& function = module.functions_at(leaf.value).front();
    self_time[{function.function, module.name()}] += duration;
    if (!function.named && module.has_file()) unnamed_time[module.name()] += duration;
  } else if (leaf.kind == Frame::kSystemCall || leaf.kind == Frame::kPageFault) {
    self_time[{kernel_function(segment, leaf), "kernel"}] += duration;
  } else {
    self_time[leaf.kind == Frame::kLoose ? std::pair("generated code", "JIT")
                                         : std::pair("not known", "no stack")] += duration;
  }
}

const char* key_of(Loss::Cause cause) { return kLossNames[cause].key; }

std::vector<std::string> describe_each(const LossCounts& losses) {
  std::vector<std::string> phrases;
  for (int cause = 0; cause < Loss::kCauses; ++cause) {
    if (losses[cause] > 0)
      phrases.push_back(count_text(losses[cause], kLossNames[cause].thing) + kLossNames[cause].rest);
  }
  return phrases;
}

std::string describe(const Summary& summary, const std::string& path, const std::string& clock,
                     const std::vector<std::string>& notes) {
  std::string text = fmt::format(
      "gyre: wrote {}\n  {} in {:.2f} s of CPU time and {} of waits, from {} in {}\n", printable(path),
      count_text(summary.running_rows, "sample"), summary.cpu_time / 1e9, summary.waiting_rows,
      count_text(summary.threads, "thread"), count_text(summary.processes, "process"));
  if (summary.user_time > 0) {
    text += fmt::format("  real rate: {:.0f} Hz, on the {} clock\n",
                        1e9 * summary.user_stacks / summary.user_time, clock);
  }
  text += describe_losses(summary.losses);
  for (const std::string& note : notes) text += fmt::format("  note: {}\n", printable(note));
  text += describe_hottest(summary) + describe_unnamed(summary);
  if (summary.running_rows + summary.waiting_rows == 0)
    text += "  it has no samples: the recording was too short, or no thread matches GYRE_THREADS\n";
  if (is_pprof(path)) return text + fmt::format("  open it with: go tool pprof {}\n", shell_word(path));
  return text + fmt::format("  open it with: gyre view {}   (or load it at https://profiler.firefox.com)\n",
                            shell_word(path));
}

}  // namespace gyre::collector
