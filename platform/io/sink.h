#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gyre {

// Takes an output, a piece at a time.
using Sink = std::function<void(std::string_view)>;

// Passes what `write` writes on to `sink`, compressed.
void write_gzip(const Sink& sink, const std::function<void(const Sink&)>& write);
std::string gzip_of(const std::function<void(const Sink&)>& write);

}  // namespace gyre
