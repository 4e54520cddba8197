#include "profiler/report/pprof.h"

#include <absl/container/flat_hash_map.h>
#include <zlib.h>

#include <algorithm>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "platform/error.h"
#include "platform/output_file.h"
#include "platform/text.h"
#include "profiler/report/selection.h"

namespace gyre::report {
namespace {

using protozero::pbf_writer;

// The field numbers of profile.proto, a message a line.
// clang-format off
enum : uint8_t {
  kSampleType = 1, kSample, kMapping, kLocation, kFunction, kString, kTime = 9, kDuration, kPeriodType, kPeriod, kComment, kDefaultType,
  kTypeName = 1, kTypeUnit,
  kSampleLocations = 1, kSampleValues, kSampleLabel,
  kLabelKey = 1, kLabelText, kLabelNumber,
  kMappingId = 1, kMappingStart, kMappingLimit, kMappingFile = 5, kMappingBuildId, kHasFunctions, kHasFiles, kHasLines, kHasInlines,
  kLocationId = 1, kLocationMapping, kLocationAddress, kLocationLine,
  kLineFunction = 1, kLineNumber,
  kFunctionId = 1, kFunctionName, kFunctionFile = 4, kFunctionLine,
};
// clang-format on

// Each mapping gets a range of this size: the addresses that the processes really used would overlap.
constexpr uint64_t kMappingRoom = uint64_t{1} << 36;

int64_t whole(double value) { return std::llround(std::clamp(value, -9e18, 9e18)); }

// Functions and locations are written when first used. The order of a message's fields is free.
class Encoder {
 public:
  explicit Encoder(const Profile& profile)
      : profile_(profile),
        steps_(profile.stacks.size()),
        function_written_(profile.functions.size()),
        mapping_of_library_(profile.libraries.size()) {
    string("");
    // pprof takes the first mapping for the program.
    const auto own = std::ranges::find_if(profile.frames, [&](const gecko::Frame& frame) {
      return frame.library != kNone && frame.category != kNone &&
             profile.categories[frame.category].name == "Application";
    });
    if (own != profile.frames.end()) mapping(own->library);
  }

  void add_type(int field, std::string_view name, std::string_view unit) {
    pbf_writer type(out_, field);
    type.add_int64(kTypeName, string(name));
    type.add_int64(kTypeUnit, string(unit));
  }
  void add_number(int field, double value) { out_.add_int64(field, whole(value)); }
  void add_text(int field, std::string_view text) { out_.add_int64(field, string(text)); }

  void add_sample(uint32_t thread_index, uint32_t stack, std::span<const int64_t> values) {
    std::vector<uint32_t> locations;
    for (; stack != kNone; stack = steps_[stack].caller) locations.push_back(location(stack));
    pbf_writer sample(out_, kSample);
    sample.add_packed_uint32(kSampleLocations, locations.begin(), locations.end());
    sample.add_packed_int64(kSampleValues, values.begin(), values.end());
    const gecko::Thread& thread = profile_.threads[thread_index];
    add_label(sample, "thread", kLabelText, string(thread.name));
    add_label(sample, "process", kLabelText, string(thread.process_name));
    // Numbers, since the stores make a series of each value of a text label.
    add_label(sample, "tid", kLabelNumber, std::strtoll(thread.tid.c_str(), nullptr, 10));
    add_label(sample, "pid", kLabelNumber, std::strtoll(thread.pid.c_str(), nullptr, 10));
  }

  std::string finish() {
    std::vector<std::string_view> ordered(strings_.size());
    for (const auto& [text, index] : strings_) ordered[index] = text;
    for (const std::string_view text : ordered) out_.add_string(kString, valid_utf8(text));
    return std::move(bytes_);
  }

 private:
  // The innermost location of a stack, and the stack that called it.
  struct Step {
    uint32_t location = 0;
    uint32_t caller = kNone;
  };

  int64_t string(std::string_view text) {
    return strings_.try_emplace(std::string(text), strings_.size()).first->second;
  }

  void add_label(pbf_writer& sample, std::string_view key, int field, int64_t value) {
    if (value == 0) return;
    pbf_writer label(sample, kSampleLabel);
    label.add_int64(kLabelKey, string(key));
    label.add_int64(field, value);
  }

  // The real function into which the stack's last frames were inlined.
  uint32_t outermost(uint32_t stack) const {
    while (profile_.leaf(stack).inlined && profile_.stacks[stack].prefix != kNone)
      stack = profile_.stacks[stack].prefix;
    return stack;
  }

  uint32_t location(uint32_t stack) {
    if (steps_[stack].location != 0) return steps_[stack].location;
    std::vector<uint32_t> frames{profile_.stacks[stack].frame};
    for (uint32_t inner = stack, outer = outermost(stack); inner != outer;) {
      inner = profile_.stacks[inner].prefix;
      frames.push_back(profile_.stacks[inner].frame);
    }
    const auto [entry, added] = locations_.try_emplace(frames, locations_.size() + 1);
    if (added) write_location(entry->second, frames);
    steps_[stack] = {entry->second, profile_.stacks[outermost(stack)].prefix};
    return entry->second;
  }

  void write_location(uint32_t id, const std::vector<uint32_t>& frames) {
    for (const uint32_t frame : frames) write_function(profile_.frames[frame].function);
    const gecko::Frame& outer = profile_.frames[frames.back()];
    const uint32_t mapping_id = outer.library == kNone ? 0 : mapping(outer.library);
    pbf_writer location(out_, kLocation);
    location.add_uint64(kLocationId, id);
    location.add_uint64(kLocationMapping, mapping_id);
    if (mapping_id != 0 && outer.offset != 0)
      location.add_uint64(kLocationAddress, mapping_id * kMappingRoom + outer.offset);
    for (const uint32_t frame : frames) {
      pbf_writer line(location, kLocationLine);
      line.add_uint64(kLineFunction, profile_.frames[frame].function + 1);
      line.add_int64(kLineNumber, profile_.frames[frame].line);
    }
  }

  // With no system name, pprof leaves the name as it is.
  void write_function(uint32_t index) {
    if (function_written_[index]) return;
    function_written_[index] = true;
    pbf_writer function(out_, kFunction);
    function.add_uint64(kFunctionId, index + 1);
    function.add_int64(kFunctionName, string(profile_.functions[index].name));
    function.add_int64(kFunctionFile, string(profile_.functions[index].file));
    function.add_int64(kFunctionLine, profile_.functions[index].line);
  }

  uint32_t mapping(uint32_t index) {
    uint32_t& id = mapping_of_library_[index];
    if (id != 0) return id;
    id = ++mappings_;
    const gecko::Library& library = profile_.libraries[index];
    pbf_writer mapping(out_, kMapping);
    mapping.add_uint64(kMappingId, id);
    mapping.add_uint64(kMappingStart, id * kMappingRoom);
    mapping.add_uint64(kMappingLimit,
                       id * kMappingRoom + std::clamp<uint64_t>(library.size, 1, kMappingRoom));
    mapping.add_int64(kMappingFile, string(library.path));
    mapping.add_int64(kMappingBuildId, string(library.build_id));
    // Or pprof would look for the library, and ask the server for symbols.
    for (const int field : {kHasFunctions, kHasFiles, kHasLines, kHasInlines}) mapping.add_bool(field, true);
    return id;
  }

  const Profile& profile_;
  std::string bytes_;
  pbf_writer out_{bytes_};
  absl::flat_hash_map<std::string, int64_t> strings_;
  absl::flat_hash_map<std::vector<uint32_t>, uint32_t> locations_;  // by frames, innermost first
  std::vector<Step> steps_;                                         // by stack
  std::vector<bool> function_written_;
  std::vector<uint32_t> mapping_of_library_;
  uint32_t mappings_ = 0;
};

// A sample has a count and an amount of each of the metrics.
void add_samples(Encoder& encoder, const Selection& selection, std::initializer_list<Metric> metrics) {
  std::map<std::pair<uint32_t, uint32_t>, std::array<int64_t, 4>> samples;
  size_t column = 0;
  for (const Metric& metric : metrics) {
    for (const Weight& weight : selection.weigh(metric)) {
      auto& values = samples[{weight.thread, weight.stack}];
      values[column] = whole(weight.count);
      values[column + 1] = whole(weight.value);
    }
    column += 2;
  }
  for (const auto& [key, values] : samples)
    encoder.add_sample(key.first, key.second, std::span(values).first(column));
}

// Every row counts, and those in which the thread ran have CPU time.
void add_every_row(Encoder& encoder, const Selection& selection) {
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, double> cpu;
  for (const Weight& weight : selection.weigh(kCpu)) cpu[{weight.thread, weight.stack}] = weight.value;
  for (const Weight& weight : selection.weigh(kSamples)) {
    encoder.add_sample(weight.thread, weight.stack,
                       std::array{whole(weight.count), whole(cpu[{weight.thread, weight.stack}])});
  }
}

void add_time(Encoder& encoder, const Selection& selection, const Metric& metric) {
  const std::string_view clock = metric.source == Source::kWallTime ? "wall" : "cpu";
  encoder.add_type(kSampleType, "samples", "count");
  encoder.add_type(kSampleType, clock, "nanoseconds");
  encoder.add_type(kPeriodType, clock, "nanoseconds");
  encoder.add_number(kPeriod, selection.scale(kSamples).interval * 1e6);
  if (metric.source == Source::kEveryRow) {
    encoder.add_text(kDefaultType, "samples");
    add_every_row(encoder, selection);
  } else {
    add_samples(encoder, selection, {metric});
  }
}

void add_heap(Encoder& encoder, const Selection& selection, const Metric& metric) {
  static constexpr std::string_view kTypes[] = {"alloc_objects", "alloc_space", "inuse_objects",
                                                "inuse_space"};
  for (size_t i = 0; i < std::size(kTypes); ++i)
    encoder.add_type(kSampleType, kTypes[i], i % 2 == 0 ? "count" : "bytes");
  encoder.add_type(kPeriodType, "space", "bytes");
  encoder.add_number(kPeriod, 1);  // the values are already weighted
  encoder.add_text(
      kDefaultType,
      kTypes[(metric.source == Source::kAllocated ? 0 : 2) + (metric.unit == Unit::kBytes ? 1 : 0)]);
  add_samples(encoder, selection, {kAllocated, metric.source == Source::kLiveAtPeak ? kPeak : kLive});
}

std::string convert(const std::string& gecko_path, PprofKind kind) {
  const Profile profile = gecko::read_profiles({gecko_path}, /*show_progress=*/false);
  return encode_pprof(Selection(profile, {}), kind == PprofKind::kCpu ? kCpu : kLive);
}

}  // namespace

std::string encode_pprof(const Selection& selection, const Metric& metric) {
  Encoder encoder(selection.profile());
  (metric.is_memory() ? add_heap : add_time)(encoder, selection, metric);
  double start = std::numeric_limits<double>::infinity();
  for (const gecko::File* file : selection.files()) {
    start = std::min(start, file->epoch + std::max(file->start, selection.filter().from));
    for (const std::string& note : file->notes) encoder.add_text(kComment, note);
    for (const auto& [cause, count] : file->losses) {
      if (count > 0) encoder.add_text(kComment, fmt::format("{}: {}", cause, count));
    }
  }
  encoder.add_number(kTime, start * 1e6);
  encoder.add_number(kDuration, selection.duration() * 1e6);
  return encoder.finish();
}

std::string gzip(const std::string& bytes) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const bool done = deflate(&stream, Z_FINISH) == Z_STREAM_END && stream.total_in == bytes.size();
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (!done) fail("the profile is too large for pprof: {}", format_bytes(bytes.size()));
  return packed;
}

std::string gecko_to_pprof(const std::string& gecko_path, PprofKind kind) {
  return gzip(convert(gecko_path, kind));
}

void gecko_to_pprof_file(const std::string& gecko_path, const std::string& output_path, PprofKind kind) {
  const std::string bytes = convert(gecko_path, kind);
  OutputFile file(output_path);
  file.write(bytes);
  file.commit();
}

}  // namespace gyre::report
