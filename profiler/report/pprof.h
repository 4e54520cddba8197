// Writes Google's profile.proto, with the sample types that Go's own profiles have.
#pragma once

#include <cstdint>
#include <string>

namespace gyre::report {

class Selection;
struct Metric;

// Not compressed. A memory metric gives all four heap types, and is the default among them.
std::string encode_pprof(const Selection& selection, const Metric& metric);

std::string gzip(const std::string& bytes);

enum class PprofKind : uint8_t {
  kCpu,   // samples/count and cpu/nanoseconds, of running threads only
  kHeap,  // alloc_objects, alloc_space, inuse_objects and inuse_space
};

// These convert a whole Gecko file, print nothing, and throw an Error if they fail.
// The bytes are always gzip; the file is if its name ends in ".gz".
std::string gecko_to_pprof(const std::string& gecko_path, PprofKind kind);
void gecko_to_pprof_file(const std::string& gecko_path, const std::string& output_path, PprofKind kind);

}  // namespace gyre::report
