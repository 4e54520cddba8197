#include "tests/support/profile.h"

#include <algorithm>

#include "platform/error.h"

namespace gyre::test {
namespace {

template <class T>
void append(std::vector<T>& all, const std::vector<T>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

}  // namespace

std::vector<std::string> Stack::names() const {
  std::vector<std::string> names;
  names.reserve(frames.size());
  for (const Frame& frame : frames) names.push_back(frame.name);
  return names;
}

const Frame* Stack::find(const std::string& name) const {
  const auto found =
      std::find_if(frames.begin(), frames.end(), [&](const Frame& frame) { return frame.name == name; });
  return found == frames.end() ? nullptr : &*found;
}

Samples Samples::where(const std::function<bool(const Sample&)>& keep) const {
  Samples kept{{}, interval};
  std::copy_if(rows.begin(), rows.end(), std::back_inserter(kept.rows), keep);
  return kept;
}

Samples Samples::under(const std::string& function) const {
  return where([&](const Sample& sample) { return sample.stack->find(function) != nullptr; });
}

Samples Samples::with_leaf_category(const std::string& category) const {
  return where([&](const Sample& sample) { return sample.stack->leaf().category == category; });
}

Samples Samples::running() const {
  return where([](const Sample& sample) { return sample.stack->leaf().category != "Blocked"; });
}

double Samples::count() const {
  double total = 0;
  for (const Sample& sample : rows) total += sample.weight;
  return total;
}

double Samples::cpu_ms() const {
  double total = 0;
  for (const Sample& sample : rows) total += sample.cpu_ms;
  return total;
}

Samples ProcessTrack::samples() const {
  Samples all;
  for (const ThreadTrack& thread : threads) {
    append(all.rows, thread.samples.rows);
    all.interval = thread.samples.interval;
  }
  return all;
}

Samples Profile::samples() const {
  Samples all{{}, interval};
  for (const ProcessTrack& process : processes) append(all.rows, process.samples().rows);
  return all;
}

std::vector<Marker> Profile::markers() const {
  std::vector<Marker> all;
  for (const ProcessTrack& process : processes)
    for (const ThreadTrack& thread : process.threads) append(all, thread.markers);
  return all;
}

std::vector<std::string> Profile::process_names() const {
  std::vector<std::string> names;
  names.reserve(processes.size());
  for (const ProcessTrack& process : processes) names.push_back(process.name);
  return names;
}

std::vector<std::string> Profile::thread_names() const {
  std::vector<std::string> names;
  for (const ProcessTrack& process : processes)
    for (const ThreadTrack& thread : process.threads) names.push_back(thread.name);
  return names;
}

const ProcessTrack& Profile::process(const std::string& name) const {
  for (const ProcessTrack& process : processes)
    if (process.name == name) return process;
  fail("the profile has no process named {}", name);
}

const ThreadTrack& Profile::thread(const std::string& name) const {
  for (const ProcessTrack& process : processes)
    for (const ThreadTrack& thread : process.threads)
      if (thread.name == name) return thread;
  fail("the profile has no thread named {}", name);
}

}  // namespace gyre::test
