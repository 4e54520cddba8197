#pragma once

#include <cstdint>
#include <ctime>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace gyre::view {

struct NamedFrame {
  std::string function;
  std::string file;
  uint32_t line = 0;
};

struct Library {
  std::string path;
  std::string build_id;
  std::map<uint64_t, std::vector<NamedFrame>> frames;  // by offset; outermost first
};

// A profile with its native frames turned back into addresses, and the names that they had.
//
// Firefox Profiler asks for source and assembly only for a frame that has a library and an address,
// and a frame has those only if a symbol server named it.
struct AddressForm {
  std::string json;
  std::map<std::string, Library> libraries;  // by "debugName/breakpadId"
  std::set<std::string> source_files;
  std::set<std::string> script_files;  // those of them that are an interpreter's or a JIT's
  time_t recorded = 0;                 // when the recording began
};

// pprof files and folded stacks are converted, and any other that gyre did not write is left as it is. Throws
// an Error if the file is no profile at all.
AddressForm read_address_form(const std::string& path);

}  // namespace gyre::view
