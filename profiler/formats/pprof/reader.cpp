#include "profiler/formats/pprof/reader.h"

#include <algorithm>
#include <protozero/exception.hpp>
#include <ranges>

#include "platform/number.h"
#include "profiler/formats/input/address_names.h"
#include "profiler/formats/input/sums_builder.h"
#include "profiler/formats/pprof/decoder.h"
#include "profiler/formats/pprof/sample_types.h"
#include "profiler/model/losses.h"
#include "profiler/symbols/elf/demangle.h"

namespace gyre::pprof {
namespace {

using model::FrameKind;

std::string_view library_name(const MappedFile& mapping) {
  return mapping.path.substr(mapping.path.rfind('/') + 1);
}

// gyre's own labels come first, and then those of other profilers.
SumsBuilder::ThreadNames thread_names_of(const Sample& sample) {
  SumsBuilder::ThreadNames names;
  for (const auto& [key, text, number] : sample.labels) {
    std::string* name = nullptr;
    if (key == "process" || key == "comm") name = &names.process;
    if (key == "thread" || key == "thread_name" || key == "thread name" || key == "thread_comm")
      name = &names.thread;
    if (key == "pid") name = &names.pid;
    if (key == "tid" || key == "thread_id" || key == "thread id") name = &names.tid;
    if (name != nullptr) *name = text.empty() ? std::to_string(number) : std::string(text);
  }
  return names;
}

class SampleReader {
 public:
  SampleReader(Decoder& decoder, Destination& destination, const std::string& name)
      : decoder_(decoder),
        description_(decoder.description()),
        destination_(destination),
        sums_(destination, name),
        file_(sums_.file()),
        addresses_(destination, file_),
        types_(description_, file_) {}

  void read() {
    if (!description_.mappings.empty()) file_.product = library_name(description_.mappings.front());
    file_.epoch = std::max(description_.time_ns, 0.0) / 1e6;
    file_.end = std::max(description_.duration_ns, 0.0) / 1e6;
    for (const std::string_view comment : description_.comments) add_comment(comment);
    for (Sample sample; decoder_.next(sample);) add(sample);
    addresses_.add_notes();
    sums_.finish();
  }

 private:
  // gyre writes its losses as comments, such as "stackCut: 3".
  void add_comment(std::string_view comment) {
    for (int cause = 0; cause < model::Loss::kCauses; ++cause) {
      const std::string key(model::key_of(static_cast<model::Loss::Cause>(cause)));
      if (!comment.starts_with(key + ": ")) continue;
      if (const auto count = parse_number<double>(comment.substr(key.size() + 2));
          count > 0 && count < 0x1p63) {
        file_.losses[key] += *count;
        return;
      }
    }
    if (!comment.empty()) file_.notes.emplace_back(comment);
  }

  void add(const Sample& sample) {
    if (sample.values.size() != description_.types.size()) {
      throw Damage(fmt::format("a sample has {} values, but there are {} sample types", sample.values.size(),
                               description_.types.size()));
    }
    SumsBuilder::Path path;
    for (const uint64_t id : std::views::reverse(sample.locations)) {
      const auto [entry, is_new] = keys_.try_emplace(id, frames_.size());
      if (is_new) frames_.push_back(frames_at(decoder_.location(id)));
      sums_.extend(path, entry->second, frames_[entry->second]);
    }
    const uint32_t thread = sums_.thread(thread_names_of(sample));
    for (uint32_t type = 0; type < sample.values.size(); ++type)
      sums_.add(thread, type, types_.amount(sample, type, path.stack));
  }

  FrameKind kind_of(const MappedFile* mapping) const {
    if (mapping == nullptr || mapping->path.empty()) return FrameKind::kUserCode;
    const std::string_view name = library_name(*mapping);
    if (name == "kernel" || name.starts_with("[kernel")) return FrameKind::kKernel;
    if (name == "JIT") return FrameKind::kGenerated;
    const bool is_program =
        mapping->path == description_.mappings.front().path && name.find(".so") == std::string_view::npos;
    return is_program ? FrameKind::kApplication : FrameKind::kLibrary;
  }

  // Outermost first.
  std::vector<uint32_t> frames_at(const Location& location) {
    const MappedFile mapping = location.mapping != nullptr ? *location.mapping : MappedFile();
    const std::string_view library = library_name(mapping);
    // gyre makes up the address of a frame that has none, in a mapping larger than any real one.
    const uint64_t size = mapping.limit - mapping.start;
    const bool has_offset = !library.empty() && location.address - mapping.start < size && size <= UINT32_MAX;
    model::Frame frame{.function = 0,
                       .category = destination_.category(kind_of(location.mapping)),
                       .offset = has_offset ? location.address - mapping.start + mapping.offset : 0};
    if (!library.empty()) {
      frame.library = destination_.tables.library(
          {library, mapping.path, mapping.build_id, has_offset ? size + mapping.offset : 0});
    }
    std::vector<uint32_t> frames;
    const bool has_names = std::ranges::any_of(
        location.lines, [](const Location::Line& line) { return !line.function.empty(); });
    if (!has_names && has_offset) frames = addresses_.in_mapping(frame, size);
    if (!frames.empty()) return frames;

    const std::string address =
        has_offset ? fmt::format("{}+{:#x}", library, frame.offset) : fmt::format("{:#x}", location.address);
    // Only the binary tells how a later segment's place in the file differs from its place in memory.
    if (mapping.offset != 0) frame.offset = 0;
    const std::vector<Location::Line> unnamed(1);
    for (const Location::Line& line : std::views::reverse(has_names ? location.lines : unnamed)) {
      const std::string name = line.function.empty()                ? address
                               : symbols::is_mangled(line.function) ? symbols::function_name(line.function)
                                                                    : std::string(line.function);
      frame.function =
          destination_.tables.function({name, library, line.file, line.function_line, line.function.empty()});
      frame.line = line.line;
      frame.inline_depth = frames.size();
      frames.push_back(destination_.tables.frame(frame));
    }
    return frames;
  }

  Decoder& decoder_;
  const Description& description_;
  Destination& destination_;
  SumsBuilder sums_;
  model::File& file_;
  AddressNames addresses_;
  SampleTypes types_;
  absl::flat_hash_map<uint64_t, uint32_t> keys_;  // of the locations, into `frames_`
  std::vector<std::vector<uint32_t>> frames_;
};

std::string whole_file(json::JsonInput& input) {
  std::string bytes;
  for (; !input.head().empty(); input.skip_head()) {
    if (bytes.size() + input.head().size() > json::kMaxPprofBytes)
      fail("{} is larger than the limit of {} MiB for a pprof profile", input.name(),
           json::kMaxPprofBytes >> 20);
    bytes += input.head();
  }
  return bytes;
}

}  // namespace

bool begins_file(std::string_view head) { return begins_legacy_file(head) || begins_message(head); }

void read_profile(json::JsonInput& input, Destination& destination) {
  const auto decode = begins_legacy_file(input.head()) ? decode_legacy_file : decode_message;
  const std::string bytes = whole_file(input);
  try {
    SampleReader(*decode(bytes), destination, input.name()).read();
  } catch (const Damage& damage) {
    fail("{} is a truncated or damaged pprof profile: {}", input.name(), damage.what());
  } catch (const protozero::exception&) {
    fail("{} is a truncated or damaged pprof profile: a field is cut short or not valid", input.name());
  }
}

}  // namespace gyre::pprof
