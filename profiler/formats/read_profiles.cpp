#include "profiler/formats/read_profiles.h"

#include "profiler/formats/formats.h"
#include "profiler/formats/gecko/reader.h"
#include "profiler/formats/read_opened_profile.h"

namespace gyre {
namespace {

// Files with one meta.startTime are parts of one recording, which begins with the earliest of them.
void start_at_zero(model::Profile& profile) {
  absl::flat_hash_map<double, double> zeros;
  for (const model::File& file : profile.files) {
    if (!file.has_timeline) continue;
    double& zero = zeros.try_emplace(file.epoch, file.start).first->second;
    zero = std::min(zero, file.start);
  }
  std::vector<bool> is_shifted(profile.processes.size());
  for (model::Thread& thread : profile.threads) {
    if (!profile.files[thread.file].has_timeline) continue;
    const double zero = zeros[profile.files[thread.file].epoch];
    if (!is_shifted[thread.process]) shift_readings(profile.processes[thread.process].counters, -zero);
    is_shifted[thread.process] = true;
    thread.spans.packed.time_offset -= zero;
    for (model::Allocation& allocation : thread.allocations) allocation.time -= zero;
    for (std::vector<model::Amount>& amounts : thread.amounts) {
      for (model::Amount& amount : amounts) amount.time -= zero;
    }
    for (model::Hold& hold : thread.holds) hold.time = {hold.time.start - zero, hold.time.end - zero};
    for (model::Marker& marker : thread.markers) {
      marker.start -= zero;
      marker.end -= zero;
    }
  }
  for (model::File& file : profile.files) {
    if (!file.has_timeline) continue;
    const double zero = zeros[file.epoch];
    file.epoch += zero;
    file.start -= zero;
    file.end -= zero;
  }
}

}  // namespace

model::Profile read_profiles(const std::vector<std::string>& paths, bool show_progress) {
  model::Profile profile;
  Destination destination(profile);
  for (const std::string& path : paths) {
    json::JsonInput input(path, show_progress);
    format_beginning_with(input.head()).read(input, destination);
  }
  start_at_zero(profile);
  return profile;
}

model::Profile read_opened_profile(json::JsonInput& input, const json::Value* document) {
  model::Profile profile;
  Destination destination(profile);
  if (document != nullptr) {
    gecko::read_document(input, *document, destination);
  } else {
    format_beginning_with(input.head()).read(input, destination);
  }
  start_at_zero(profile);
  return profile;
}

}  // namespace gyre
