// The one table of the formats that gyre reads and writes.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "platform/io/sink.h"
#include "profiler/model/stream.h"

namespace gyre::json {
class JsonInput;
}

namespace gyre {

struct Destination;

struct Format {
  std::string_view name;
  std::array<std::string_view, 2> extensions;  // each may be followed by ".gz"
  bool is_report;                              // `gyre report --format` takes the name
  // Null unless a recording can be written in it. That is done by the collector, in bounded memory.
  void (*write_recording)(model::Stream& stream, const Sink& sink);
  // Null unless gyre reads it. It adds one file, and throws an Error that names it if it is damaged.
  void (*read)(json::JsonInput& input, Destination& destination) = nullptr;
  // Whether a file that begins with these bytes is in it. Null for Gecko, whose reader takes all other files.
  bool (*begins_file)(std::string_view head) = nullptr;
};

std::span<const Format> all_formats();
// Null if the path has none of the extensions.
const Format* format_named_by(std::string_view path);
// The one that the path names, if a recording can be written in it. Otherwise Gecko.
const Format& recording_format(std::string_view path);
// The one whose reader takes a file that begins with these bytes.
const Format& format_beginning_with(std::string_view head);
// Where the path's extension begins, ".gz" included, or else its size.
size_t extension_start(std::string_view path);

inline bool is_pprof(std::string_view path) { return recording_format(path).name == "pprof"; }

}  // namespace gyre
