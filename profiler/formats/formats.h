// The one table of the formats that gyre writes.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "platform/io/sink.h"
#include "profiler/model/stream.h"

namespace gyre {

struct Format {
  std::string_view name;
  std::array<std::string_view, 2> extensions;  // each may be followed by ".gz"
  bool is_report;                              // `gyre report --format` takes the name
  // Null unless a recording can be written in it. That is done by the collector, in bounded memory.
  void (*write_recording)(model::Stream& stream, const Sink& sink);
};

std::span<const Format> all_formats();
// Null if the path has none of the extensions.
const Format* format_named_by(std::string_view path);
// The one that the path names, if a recording can be written in it. Otherwise Gecko.
const Format& recording_format(std::string_view path);
// Where the path's extension begins, ".gz" included, or else its size.
size_t extension_start(std::string_view path);

inline bool is_pprof(std::string_view path) { return recording_format(path).name == "pprof"; }

}  // namespace gyre
