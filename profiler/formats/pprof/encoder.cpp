#include "profiler/formats/pprof/encoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "platform/text.h"
#include "profiler/formats/pprof/fields.h"

namespace gyre::pprof {
namespace {

using model::kNone;
using protozero::pbf_writer;

// The addresses that the processes really used would overlap. So each library gets a range of this size below
// kHashedAddresses, chosen by a hash of its path and build id.
constexpr uint64_t kMappingRoom = uint64_t{1} << 32;
// A frame with no address in a library gets a hash of its names, from here up to twice as high.
constexpr uint64_t kHashedAddresses = uint64_t{1} << 61;
constexpr size_t kBufferBytes = 1 << 16;

int64_t whole(double value) { return std::llround(std::clamp(value, -9e18, 9e18)); }

// Abseil's hash would differ from one run of gyre to the next.
uint64_t stable_hash(std::string_view text) { return std::hash<std::string_view>()(text); }

// Of "4100" or "4100.1".
int64_t number_in(std::string_view id) {
  int64_t number = 0;
  std::from_chars(id.begin(), id.end(), number);
  return number;
}

}  // namespace

Encoder::Encoder(const Sink& sink) : sink_(sink) { string(""); }

int64_t Encoder::string(std::string_view text) {
  return strings_.try_emplace(std::string(text), strings_.size()).first->second;
}

void Encoder::add_type(int field, std::string_view name, std::string_view unit) {
  pbf_writer type(out_, field);
  type.add_int64(kTypeName, string(name));
  type.add_int64(kTypeUnit, string(unit));
}

void Encoder::describe_time(std::string_view clock, double interval_ms) {
  add_type(kSampleType, "samples", "count");
  add_type(kSampleType, clock, "nanoseconds");
  set_interval(clock, interval_ms);
}

void Encoder::set_interval(std::string_view clock, double interval_ms) {
  add_type(kPeriodType, clock, "nanoseconds");
  out_.add_int64(kPeriod, whole(interval_ms * 1e6));
}

void Encoder::describe_type(std::string_view name, std::string_view unit) {
  add_type(kSampleType, name, unit);
}

void Encoder::describe_heap() {
  add_type(kSampleType, "alloc_objects", "count");
  add_type(kSampleType, "alloc_space", "bytes");
  add_type(kSampleType, "inuse_objects", "count");
  add_type(kSampleType, "inuse_space", "bytes");
  set_weighted_bytes();
}

void Encoder::set_weighted_bytes() {
  add_type(kPeriodType, "space", "bytes");
  out_.add_int64(kPeriod, 1);
}

void Encoder::set_default_type(std::string_view type) { out_.add_int64(kDefaultType, string(type)); }

void Encoder::set_time(double epoch_ms, double duration_ms) {
  out_.add_int64(kTime, whole(epoch_ms * 1e6));
  if (duration_ms != 0) out_.add_int64(kDuration, whole(duration_ms * 1e6));
}

void Encoder::add_comment(std::string_view text) { out_.add_int64(kComment, string(text)); }

void Encoder::add_notes_and_losses(const model::File& file) {
  for (const std::string& note : file.notes) add_comment(note);
  for (const auto& [cause, count] : file.losses) {
    if (count > 0) add_comment(fmt::format("{}: {}", cause, count));
  }
}

void Encoder::use(const model::Profile& profile) {
  if (std::exchange(profile_, &profile) != &profile) {
    of_frames_.clear();
    frames_searched_ = 0;
  }
  steps_.assign(profile.stacks.size(), {});
  // pprof takes the first mapping for the program.
  for (; mappings_.empty() && frames_searched_ < profile.frames.size(); ++frames_searched_) {
    const model::Frame& frame = profile.frames[frames_searched_];
    if (profile.kind(frame) == model::FrameKind::kApplication && frame.offset != 0) mapping(frame);
  }
}

void Encoder::add_sample(uint32_t stack, std::span<const double> values, const model::Thread& thread) {
  const model::Process& process = profile_->process(thread);
  add_sample(stack, values, {process.name, thread.name, process.pid, thread.tid});
}

void Encoder::add_sample(uint32_t stack, std::span<const double> values, const Labels& labels) {
  stack_locations_.clear();
  for (; stack != kNone; stack = steps_[stack].caller) {
    if (steps_[stack].location == 0) steps_[stack] = step(stack);
    stack_locations_.push_back(steps_[stack].location);
  }
  {
    pbf_writer sample(out_, kSample);
    sample.add_packed_uint32(kSampleLocations, stack_locations_.begin(), stack_locations_.end());
    {
      protozero::packed_field_int64 packed(sample, kSampleValues);
      for (const double value : values) packed.add_element(whole(value));
    }
    const auto add_label = [&](std::string_view key, int field, int64_t value) {
      if (value == 0) return;
      pbf_writer label(sample, kSampleLabel);
      label.add_int64(kLabelKey, string(key));
      label.add_int64(field, value);
    };
    add_label("thread", kLabelText, string(labels.thread));
    add_label("process", kLabelText, string(labels.process));
    // These are numbers, since the stores make a series of each value of a text label.
    add_label("tid", kLabelNumber, number_in(labels.tid));
    add_label("pid", kLabelNumber, number_in(labels.pid));
  }
  flush(kBufferBytes);
}

// A location is a real function's frame with the frames that were inlined into it.
Encoder::Step Encoder::step(uint32_t stack) {
  chain_.clear();
  do {
    chain_.push_back(profile_->stacks[stack].frame);
    stack = profile_->stacks[stack].prefix;
  } while (stack != kNone && profile_->frames[chain_.back()].inline_depth > 0);
  // No compiler inlines this deeply. Remembering every such chain could take the square of a stack's depth.
  constexpr size_t kLongestRemembered = 64;
  if (chain_.size() > kLongestRemembered) return {location(chain_), stack};
  uint32_t& known = of_frames_[chain_];
  if (known == 0) known = location(chain_);
  return {known, stack};
}

uint32_t Encoder::location(std::span<const uint32_t> frames) {
  const model::Frame& outer = profile_->frames[frames.back()];
  const Mapping place = mapping(outer);
  uint64_t hash = place.start + outer.offset;
  for (const uint32_t index : frames) {
    const model::Frame& frame = profile_->frames[index];
    const model::Function& function = profile_->functions[frame.function];
    hash = stable_hash(fmt::format("{} {}\n{}\n{}\n{} {}", hash, function.name, function.library,
                                   function.file, function.line, frame.line));
  }
  const auto [entry, is_new] = locations_.try_emplace(hash, locations_.size() + 1);
  if (!is_new) return entry->second;

  std::vector<uint32_t> functions;
  for (const uint32_t frame : frames)
    functions.push_back(function(profile_->functions[profile_->frames[frame].function]));
  const bool has_address = place.start < kHashedAddresses;
  {
    pbf_writer location(out_, kLocation);
    location.add_uint64(kLocationId, entry->second);
    location.add_uint64(kLocationMapping, place.id);
    location.add_uint64(kLocationAddress, has_address ? place.start + outer.offset
                                                      : kHashedAddresses + hash % kHashedAddresses);
    for (size_t i = 0; i < frames.size(); ++i) {
      pbf_writer line(location, kLocationLine);
      line.add_uint64(kLineFunction, functions[i]);
      line.add_int64(kLineNumber, profile_->frames[frames[i]].line);
    }
  }
  flush(kBufferBytes);
  return entry->second;
}

// With no system name, pprof leaves the name as it is.
uint32_t Encoder::function(const model::Function& function) {
  const std::array<int64_t, 3> key{string(function.name), string(function.file), function.line};
  const auto [entry, is_new] = functions_.try_emplace(key, functions_.size() + 1);
  if (!is_new) return entry->second;
  pbf_writer message(out_, kFunction);
  message.add_uint64(kFunctionId, entry->second);
  message.add_int64(kFunctionName, key[0]);
  message.add_int64(kFunctionFile, key[1]);
  message.add_int64(kFunctionLine, key[2]);
  return entry->second;
}

Encoder::Mapping Encoder::mapping(const model::Frame& frame) {
  if (frame.library == kNone) return {0, kHashedAddresses};
  const model::Library& library = profile_->libraries[frame.library];
  const bool has_address = frame.offset != 0 && frame.offset < kMappingRoom;
  const std::array<int64_t, 3> key{string(library.path), string(library.build_id), has_address ? 1 : 0};
  const auto [entry, is_new] =
      mappings_.try_emplace(key, Mapping{static_cast<uint32_t>(mappings_.size() + 1), kHashedAddresses});
  auto& [id, start] = entry->second;
  if (!is_new) return entry->second;
  if (has_address) {
    uint64_t slot = stable_hash(fmt::format("{} {}", library.path, library.build_id));
    do {
      start = (1 + slot++ % (kHashedAddresses / kMappingRoom - 1)) * kMappingRoom;
    } while (!mapping_starts_.insert(start).second);
  }
  pbf_writer mapping(out_, kMapping);
  mapping.add_uint64(kMappingId, id);
  mapping.add_uint64(kMappingStart, start);
  mapping.add_uint64(kMappingLimit, start + (has_address ? std::clamp<uint64_t>(library.size, 1, kMappingRoom)
                                                         : kHashedAddresses));
  mapping.add_int64(kMappingFile, key[0]);
  mapping.add_int64(kMappingBuildId, key[1]);
  // Without these, pprof would look for the library, and ask the server for symbols.
  for (const int field : {kHasFunctions, kHasFiles, kHasLines, kHasInlines}) mapping.add_bool(field, true);
  return entry->second;
}

void Encoder::flush(size_t from_size) {
  if (bytes_.size() < from_size) return;
  sink_(bytes_);
  bytes_.clear();
}

void Encoder::finish() {
  std::vector<std::string_view> ordered(strings_.size());
  for (const auto& [text, index] : strings_) ordered[index] = text;
  for (const std::string_view text : ordered) {
    out_.add_string(kString, valid_utf8(text));
    flush(kBufferBytes);
  }
  flush(0);
}

}  // namespace gyre::pprof
