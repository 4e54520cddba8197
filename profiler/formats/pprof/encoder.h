#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <protozero/pbf_writer.hpp>
#include <span>

#include "platform/io/sink.h"
#include "profiler/model/profile.h"

namespace gyre::pprof {

// Writes Google's profile.proto, not compressed, with the sample types that Go's own profiles have. Samples
// go to the sink as they come, and each function, location and mapping before its first use.
//
// The stores add two rules to the format. Parca wants the n-th function, location and mapping to have the id
// n. Alloy knows a stack by its addresses alone, from one scrape to the next. So every location has an
// address of its own, which is computed from its names and never depends on what else the file holds.
class Encoder {
 public:
  // Those that are empty are left out.
  struct Labels {
    std::string_view process;
    std::string_view thread = {};
    std::string_view pid = {};
    std::string_view tid = {};
  };

  explicit Encoder(const Sink& sink);

  // A sample has a count and a time. `clock` is "cpu" or "wall".
  void describe_time(std::string_view clock, double interval_ms);
  // A sample has alloc_objects, alloc_space, inuse_objects and inuse_space.
  void describe_heap();
  // In place of those two: a sample has one more value, and these give the period.
  void describe_type(std::string_view name, std::string_view unit);
  void set_interval(std::string_view clock, double interval_ms);
  void set_weighted_bytes();
  void set_default_type(std::string_view type);
  void set_time(double epoch_ms, double duration_ms);
  void add_comment(std::string_view text);
  void add_notes_and_losses(const model::File& file);

  // Stacks are those of this profile from now on. Call it again whenever its table of stacks has changed.
  void use(const model::Profile& profile);
  void add_sample(uint32_t stack, std::span<const double> values, const Labels& labels);
  void add_sample(uint32_t stack, std::span<const double> values, const model::Thread& thread);

  void finish();

 private:
  // The innermost location of a stack, and the stack that called it.
  struct Step {
    uint32_t location = 0;
    uint32_t caller = model::kNone;
  };
  struct Mapping {
    uint32_t id;
    uint64_t start;
  };

  int64_t string(std::string_view text);
  void add_type(int field, std::string_view name, std::string_view unit);
  Step step(uint32_t stack);
  uint32_t location(std::span<const uint32_t> frames);
  uint32_t function(const model::Function& function);
  Mapping mapping(const model::Frame& frame);
  void flush(size_t from_size);

  const Sink& sink_;
  std::string bytes_;
  protozero::pbf_writer out_{bytes_};
  absl::flat_hash_map<std::string, int64_t> strings_;
  absl::flat_hash_map<std::array<int64_t, 3>, uint32_t> functions_;  // by name, file and line
  absl::flat_hash_map<std::array<int64_t, 3>, Mapping> mappings_;
  absl::flat_hash_map<uint64_t, uint32_t> locations_;  // by a hash of all that they say
  absl::flat_hash_set<uint64_t> mapping_starts_;

  const model::Profile* profile_ = nullptr;
  std::vector<Step> steps_;                                         // by stack
  absl::flat_hash_map<std::vector<uint32_t>, uint32_t> of_frames_;  // locations, by the profile's frames
  size_t frames_searched_ = 0;                                      // for the program's mapping
  std::vector<uint32_t> chain_, stack_locations_;
};

}  // namespace gyre::pprof
