#include "profiler/collector/output.h"

#include <sys/stat.h>

#include <ctime>

#include "platform/error.h"
#include "profiler/report/pprof.h"

namespace gyre::collector {
namespace {

bool names_own_descriptor(const std::string& path) {
  return path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/");
}

std::string local_time() {
  const time_t now = time(nullptr);
  tm parts{};
  char text[32];
  return {text, strftime(text, sizeof text, "%Y%m%d-%H%M%S", localtime_r(&now, &parts))};
}

}  // namespace

std::string OutputNames::expand(int number) const {
  std::string name;
  for (size_t i = 0; i < pattern_.size(); ++i) {
    const char field = pattern_[i] == '%' ? pattern_[++i] : '\0';
    name += field == 'p'   ? std::to_string(pid_)
            : field == 'n' ? std::to_string(number)
            : field == 't' ? local_time()
                           : std::string(1, pattern_[i]);
  }
  return name;
}

std::string with_suffix(std::string name, const std::string& suffix) {
  const size_t start = name.rfind('/') + 1;
  size_t extension = name.size();
  for (const std::string_view part : {".gz", ".json", ".pb"}) {
    if (std::string_view(name).substr(start, extension - start).ends_with(part)) extension -= part.size();
  }
  return name.insert(extension, suffix);
}

std::string OutputNames::next() {
  const std::string name = expand(++count_);
  return std::exchange(last_, name) != name ? name : with_suffix(name, fmt::format("-{}", count_));
}

void OutputNames::check() const {
  const std::string path = expand(1);
  if (names_own_descriptor(path))
    fail("cannot write {}: the collector keeps none of the program's descriptors; name a file, a FIFO or -",
         path);
  struct stat status {};
  // Opening a pipe would wait for its reader, and then end its input.
  if (stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) const OutputFile trial(path);
}

Summary write_profile(const Snapshot& snapshot, const RecordingFacts& facts, const std::string& path) {
  Summary summary;
  if (is_pprof(path)) {
    save_profile(write_profile_to_memory(snapshot, facts, &summary), path);
  } else {
    OutputFile file(path);
    summary = stream_profile(snapshot, facts, file);
    file.commit();
  }
  return summary;
}

UniqueFd write_profile_to_memory(const Snapshot& snapshot, const RecordingFacts& facts, Summary* summary) {
  return write_to_memory("a profile in memory", [&](OutputFile& file) {
    Summary written = stream_profile(snapshot, facts, file);
    if (summary != nullptr) *summary = std::move(written);
  });
}

std::string path_of_descriptor(const UniqueFd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

void save_profile(const UniqueFd& json, const std::string& path) {
  if (is_pprof(path))
    return report::gecko_to_pprof_file(path_of_descriptor(json), path, report::PprofKind::kCpu);
  OutputFile file(path);
  std::vector<char> chunk(1 << 16);
  for (ssize_t count = 0, offset = 0; (count = pread(json.get(), chunk.data(), chunk.size(), offset)) != 0;
       offset += count) {
    if (count < 0) fail_errno("cannot read the profile for {}", path);
    file.write({chunk.data(), static_cast<size_t>(count)});
  }
  file.commit();
}

}  // namespace gyre::collector
