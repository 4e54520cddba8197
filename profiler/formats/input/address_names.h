#pragma once

#include <ctime>
#include <memory>

#include "profiler/formats/input/destination.h"

namespace gyre::symbols {
class ObjectFile;
}

namespace gyre {

// Names the frames of one file that have only an address, as those of samply and gperftools do. The names
// come from the binaries at their recorded paths, if those are the ones that ran.
//
// Each function takes a frame's library, offset and category. It gives the frames at that address, outermost
// first, or none if the binary is not at hand.
class AddressNames {
 public:
  AddressNames(Destination& destination, model::File& file) : destination_(destination), file_(file) {}

  // The offset counts from the library's first segment. The library must have a build id.
  std::vector<uint32_t> at_offset(const model::Frame& frame);
  // The offset is one in the library's file. With no build id, the binary must be older than the profile, and
  // have a segment as large as the mapping.
  std::vector<uint32_t> in_mapping(model::Frame frame, uint64_t mapping_size);

  // Tells which libraries are left without names, and which have names that no build id vouches for.
  void add_notes();

 private:
  struct Binary {
    std::shared_ptr<symbols::ObjectFile> file;
    bool is_used = false;
  };

  Binary& binary_of(uint32_t library, bool needs_build_id);
  time_t time_of_recording() const;
  std::vector<uint32_t> resolve(Binary& binary, model::Frame frame);

  Destination& destination_;
  model::File& file_;
  std::map<uint32_t, Binary> binaries_;  // by library
};

}  // namespace gyre
