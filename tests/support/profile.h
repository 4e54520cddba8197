// A profile as the tests read it. It shares no code with gyre's own writer or reader, so that a
// mistake in those cannot cancel out.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace gyre::test {

struct Frame {
  std::string location;
  std::string name;  // the location without its library
  std::string library;
  std::string file;
  int line = 0;
  int inline_depth = 0;
  std::string category;
  std::string subcategory;
};

struct Stack {
  std::vector<Frame> frames;  // the root first

  std::vector<std::string> names() const;
  // The outermost frame of that name, or null.
  const Frame* find(const std::string& name) const;
  const Frame& leaf() const { return frames.back(); }
};

struct Sample {
  std::shared_ptr<const Stack> stack;
  double time = 0;  // milliseconds, like all times here
  double cpu_ms = 0;
  double event_delay = 0;
  double weight = 1;  // in intervals
};

// A selection of samples.
struct Samples {
  std::vector<Sample> rows;
  double interval = 0;

  Samples where(const std::function<bool(const Sample&)>& keep) const;
  Samples under(const std::string& function) const;
  Samples with_leaf_category(const std::string& category) const;
  Samples running() const;

  double count() const;
  double ms() const { return count() * interval; }
  double cpu_ms() const;
};

struct Marker {
  std::string name;
  std::optional<double> start, end;
  std::map<std::string, std::string> fields;  // strings as they are, and other values as JSON
  std::shared_ptr<const Stack> stack;
};

struct ThreadTrack {
  std::string name;  // its own, also for a main thread
  std::string tid;
  Samples samples;
  std::vector<Marker> markers;
  double start = 0;
  // These depend on what else the machine is doing, and so are kept out of `samples`.
  Samples waits_for_cpu = {};
};

struct Library {
  std::string name, path, build_id;
};

struct Counter {
  std::string name, category;
  std::vector<double> differences;
};

struct ProcessTrack {
  std::string name;
  std::string pid;
  std::vector<ThreadTrack> threads;
  std::vector<Library> libraries;
  std::vector<Counter> counters;

  Samples samples() const;
};

struct Profile {
  double start_time = 0;  // since the epoch
  double interval = 0;
  std::string clock;
  std::map<std::string, double> losses;
  std::vector<std::string> notes;
  std::vector<ProcessTrack> processes;

  Samples samples() const;
  std::vector<Marker> markers() const;
  std::vector<std::string> process_names() const;
  std::vector<std::string> thread_names() const;
  // The first of that name. Each throws if there is none.
  const ProcessTrack& process(const std::string& name) const;
  const ThreadTrack& thread(const std::string& name) const;
};

// Throws if the file breaks a rule of docs/profile-format.md: an index out of range, a string, frame or
// stack that is in its table twice, a stack before its prefix, or samples out of order.
Profile read_profile(const std::string& path);

// Waits for the file first: after a crash it is written once the program is gone.
Profile await_profile(const std::string& path);

}  // namespace gyre::test
