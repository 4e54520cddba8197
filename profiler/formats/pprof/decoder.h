// The first stage of reading a pprof file. Each of its encodings has a decoder, and all give the terms of
// profile.proto.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace gyre::pprof {

// What a decoder throws. The reader adds the name of the file.
struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct ValueType {
  std::string_view name = {}, unit = {};
};

struct MappedFile {
  uint64_t start = 0, limit = 0, offset = 0;
  std::string_view path = {}, build_id = {};
};

struct Location {
  struct Line {
    std::string_view function = {}, file = {};
    uint32_t function_line = 0, line = 0;
  };

  const MappedFile* mapping = nullptr;
  uint64_t address = 0;
  std::vector<Line> lines = {};  // innermost first; empty if only the address is known
};

struct Sample {
  struct Label {
    std::string_view key = {}, text = {};
    int64_t number = 0;
  };

  std::vector<uint64_t> locations = {};  // their ids, innermost first
  std::vector<double> values = {};       // one for each type
  std::vector<Label> labels = {};
};

struct Description {
  std::vector<ValueType> types;
  std::string_view default_type;
  ValueType period_type;
  double period = 0, time_ns = 0, duration_ns = 0;
  std::vector<std::string_view> comments;
  std::vector<MappedFile> mappings;  // the program's is the first
};

// All text refers to the bytes that the decoder was given.
class Decoder {
 public:
  virtual ~Decoder() = default;

  const Description& description() const { return description_; }
  // False after the last one.
  virtual bool next(Sample& sample) = 0;
  virtual Location location(uint64_t id) const = 0;

 protected:
  Description description_;
};

// profile.proto
bool begins_message(std::string_view head);
std::unique_ptr<Decoder> decode_message(std::string_view bytes);

// The older encodings, which gperftools writes, and Go with `debug=1`.
bool begins_legacy_file(std::string_view head);
std::unique_ptr<Decoder> decode_legacy_file(std::string_view bytes);

}  // namespace gyre::pprof
