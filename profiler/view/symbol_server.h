#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "profiler/symbols/object_file.h"
#include "profiler/symbols/source/source_finder.h"
#include "profiler/view/address_form.h"

namespace gyre::view {

// Answers Firefox Profiler's requests, JSON for JSON, from any thread. A request that cannot be met
// throws an Error.
//
// Names, files and lines come from the profile alone. A binary supplies only the bounds of functions
// and their code, and only if it is the very one that was profiled.
class SymbolServer {
 public:
  SymbolServer(const AddressForm& profile, std::vector<std::string> source_directories)
      : profile_(profile), files_(profile.source_files, std::move(source_directories), profile.recorded) {}

  std::string symbolicate(const std::string& request);
  std::string source(const std::string& request);
  std::string assembly(const std::string& request);

 private:
  struct Function {
    uint64_t start;
    uint64_t size;  // 0 if unknown
  };
  struct Code {
    std::shared_ptr<symbols::ObjectFile> binary;  // null if it is gone or has changed
    std::map<uint64_t, Function> functions;       // by the offset of each frame
  };

  const Code& code_of(const Library& library);

  const AddressForm& profile_;
  const symbols::SourceFinder files_;
  std::mutex mutex_;
  std::map<const Library*, Code> code_;
};

// Tells the viewer, which shows it to the user, why a request failed.
std::string error_reply(const std::string& message);

}  // namespace gyre::view
