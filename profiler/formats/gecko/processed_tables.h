// The tables of Firefox Profiler's processed format. Each version is known by the columns that it has:
//
//   before 41  each thread lists its own libraries
//   from 56    the strings are shared by all threads, and from 60 the tables too
//   from 58    a function has a `source` in place of a `fileName`
//   from 66    a stack has a `prefixOffset` in place of a `prefix`
//   from 70    a frame names its library, in place of its function's resource
//   from 71    a frame's `flags` say which of its cells are null, and from 75 a function's too
#pragma once

#include "profiler/formats/gecko/tables.h"
#include "profiler/formats/input/address_names.h"

namespace gyre::gecko {

class ProcessedTables {
 public:
  ProcessedTables(const RawProcess& process, Destination& destination, model::File& file)
      : process_(process), destination_(destination), addresses_(destination, file) {}

  // Adds the stacks that the thread refers to. The result holds until the next call.
  ThreadTables add_stacks(const RawThread& thread);
  void finish() { addresses_.add_notes(); }

 private:
  struct Resource {
    std::string_view name;
    double type, library;
  };
  struct ListedFunction {
    model::Function function;
    model::TableBuilder::Variant variant;
    double library;
  };
  // An address can stand for several frames, once it has been given names.
  using Frames = std::vector<uint32_t>;

  const json::StringTable& strings_of(const RawThread& thread) const;
  std::vector<Resource> read_resources(const RawThread& owner) const;
  std::vector<std::string_view> read_sources() const;
  std::vector<ListedFunction> read_functions(const RawThread& owner) const;
  std::vector<Frames> add_frames(const RawThread& owner);
  void read_stacks(const RawThread& owner);

  const RawProcess& process_;
  Destination& destination_;
  AddressNames addresses_;
  std::vector<uint32_t> stacks_;  // the profile's, by row
  bool are_stacks_shared_ = false;
};

}  // namespace gyre::gecko
