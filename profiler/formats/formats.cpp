#include "profiler/formats/formats.h"

#include "profiler/formats/folded/reader.h"
#include "profiler/formats/gecko/profile_writer.h"
#include "profiler/formats/gecko/reader.h"
#include "profiler/formats/pprof/reader.h"
#include "profiler/formats/pprof/stream_writer.h"

namespace gyre {
namespace {

constexpr Format kFormats[] = {
    {"gecko", {".json"}, false, gecko::write_profile, gecko::read_profile},
    {"text", {}, true, nullptr},
    {"tree", {}, true, nullptr},
    {"folded", {".folded"}, true, nullptr, folded::read_profile, folded::begins_file},
    {"pprof", {".pb", ".pprof"}, true, pprof::write_cpu_profile, pprof::read_profile, pprof::begins_file},
    {"svg", {".svg"}, true, nullptr},
    {"html", {".html", ".htm"}, true, nullptr},
};

std::pair<const Format*, size_t> find_extension(std::string_view path) {
  if (path.ends_with(".gz")) path.remove_suffix(3);
  for (const Format& format : kFormats) {
    for (const std::string_view extension : format.extensions) {
      if (!extension.empty() && path.ends_with(extension)) return {&format, path.size() - extension.size()};
    }
  }
  return {nullptr, path.size()};
}

}  // namespace

std::span<const Format> all_formats() { return kFormats; }

const Format* format_named_by(std::string_view path) { return find_extension(path).first; }

const Format& recording_format(std::string_view path) {
  // Only a format's first extension counts: scripts rely on a recording named .pprof being Gecko JSON.
  const auto [named, extension] = find_extension(path);
  const bool is_written = named != nullptr && named->write_recording != nullptr &&
                          path.substr(extension).starts_with(named->extensions[0]);
  return is_written ? *named : kFormats[0];
}

const Format& format_beginning_with(std::string_view head) {
  for (const Format& format : kFormats) {
    if (format.begins_file != nullptr && format.begins_file(head)) return format;
  }
  return kFormats[0];
}

size_t extension_start(std::string_view path) { return find_extension(path).second; }

}  // namespace gyre
