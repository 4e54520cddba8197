#include "profiler/collector/output.h"

#include <sys/stat.h>

#include <ctime>

#include "platform/error.h"
#include "profiler/formats/formats.h"
#include "profiler/formats/pprof/encoder.h"
#include "profiler/formats/pprof/stream_writer.h"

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
  return name.insert(extension_start(name), suffix);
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
  OutputFile file(path);
  Summary summary = write_profile(snapshot, facts, path, file);
  file.commit();
  return summary;
}

Summary write_profile(const Snapshot& snapshot, const RecordingFacts& facts, const std::string& name,
                      OutputFile& file) {
  SnapshotStream stream(snapshot, facts);
  recording_format(name).write_recording(stream, [&](std::string_view bytes) { file.write(bytes); });
  return stream.summary();
}

std::string cpu_scrape(const Snapshot& snapshot, const RecordingFacts& facts) {
  SnapshotStream stream(snapshot, facts);
  return gzip_of([&](const Sink& sink) { pprof::write_cpu_profile(stream, sink); });
}

// As in Go, the profile is of the present instant. Pyroscope drops one whose time is an hour old.
std::string heap_scrape(const Snapshot& snapshot, const RecordingFacts& facts, AllocationTotals& totals) {
  SnapshotStream stream(snapshot, facts);
  return gzip_of([&](const Sink& sink) {
    pprof::Encoder encoder(sink);
    encoder.describe_heap();
    encoder.set_default_type("inuse_space");
    totals.write(encoder);
    pprof::add_live_blocks(stream, encoder);
    encoder.add_notes_and_losses(stream.profile().files.front());
    encoder.set_time(stream.profile().files.front().epoch, 0);
    encoder.finish();
  });
}

}  // namespace gyre::collector
