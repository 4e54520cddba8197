// Decodes profile.proto. Its fields come in any order, and usually the strings come last. So one pass notes
// where everything is, and samples and locations are decoded when they are asked for.
#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "profiler/formats/pprof/decoder.h"
#include "profiler/formats/pprof/fields.h"

namespace gyre::pprof {
namespace {

using protozero::pbf_wire_type;

// A cursor over the fields of a message, which checks their types. protozero only asserts them.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() {
    if (!reader_.next()) return false;
    if (reader_.wire_type() == pbf_wire_type::varint) {
      number_ = reader_.get_uint64();
    } else if (reader_.wire_type() == pbf_wire_type::length_delimited) {
      const protozero::data_view view = reader_.get_view();
      bytes_ = {view.data(), view.size()};
    } else {
      reader_.skip();
    }
    return true;
  }

  bool is(FieldNumber field) const { return reader_.tag() == field; }
  uint64_t number() const { return require(pbf_wire_type::varint), number_; }
  int64_t signed_number() const { return static_cast<int64_t>(number()); }
  uint32_t line() const { return number() < UINT32_MAX ? number() : 0; }
  std::string_view bytes() const { return require(pbf_wire_type::length_delimited), bytes_; }

  // A repeated number may be packed or not.
  template <class Visit>
  void for_each_number(Visit visit) const {
    if (reader_.wire_type() == pbf_wire_type::varint) return visit(number_);
    for (const char *next = bytes().data(), *end = next + bytes_.size(); next != end;)
      visit(protozero::decode_varint(&next, end));
  }

 private:
  void require(pbf_wire_type type) const {
    if (reader_.wire_type() != type)
      throw Damage(fmt::format("a field {} has the wrong type", reader_.tag()));
  }

  protozero::pbf_reader reader_;
  uint64_t number_ = 0;
  std::string_view bytes_;
};

// Mappings, locations and functions all have their id in the first field.
uint64_t id_of(std::string_view message) {
  for (Fields field(message); field.next();) {
    if (field.is(kLocationId)) return field.number();
  }
  return 0;
}

template <class Value>
class ById {
 public:
  explicit ById(const char* what) : what_(what) {}

  void add(std::string_view message, Value value) {
    if (!values_.emplace(id_of(message), value).second)
      throw Damage(fmt::format("two {}s have the id {}", what_, id_of(message)));
  }
  bool contains(uint64_t id) const { return values_.contains(id); }
  Value operator[](uint64_t id) const {
    const auto found = values_.find(id);
    if (found == values_.end()) throw Damage(fmt::format("{} {} is missing", what_, id));
    return found->second;
  }

 private:
  const char* what_;
  absl::flat_hash_map<uint64_t, Value> values_;
};

class MessageDecoder : public Decoder {
 public:
  explicit MessageDecoder(std::string_view bytes) : samples_(bytes) {
    for (Fields field(bytes); field.next();) {
      if (field.is(kString)) strings_.push_back(field.bytes());
      if (field.is(kLocation)) locations_.add(field.bytes(), field.bytes());
      if (field.is(kFunction)) functions_.add(field.bytes(), field.bytes());
    }
    if (strings_.empty() || !strings_.front().empty())
      throw Damage("its table of strings is missing, or does not begin with the empty one");
    for (Fields field(bytes); field.next();) describe(field);
  }

  bool next(Sample& sample) override {
    do {
      if (!samples_.next()) return false;
    } while (!samples_.is(kSample));
    sample.locations.clear();
    sample.values.clear();
    sample.labels.clear();
    for (Fields field(samples_.bytes()); field.next();) {
      if (field.is(kSampleLocations))
        field.for_each_number([&](uint64_t id) { sample.locations.push_back(id); });
      if (field.is(kSampleValues))
        field.for_each_number([&](uint64_t value) { sample.values.push_back(static_cast<int64_t>(value)); });
      if (field.is(kSampleLabel)) sample.labels.push_back(label_from(field.bytes()));
    }
    return true;
  }

  Location location(uint64_t id) const override {
    Location location;
    for (Fields field(locations_[id]); field.next();) {
      // pprof itself lets a location name a mapping that is not there.
      if (field.is(kLocationMapping) && mappings_.contains(field.number()))
        location.mapping = &description_.mappings[mappings_[field.number()]];
      if (field.is(kLocationAddress)) location.address = field.number();
      if (field.is(kLocationLine)) location.lines.push_back(line_from(field.bytes()));
    }
    return location;
  }

 private:
  std::string_view string(uint64_t index) const {
    if (index < strings_.size()) return strings_[index];
    throw Damage(fmt::format("string {} is out of range (there are {})", index, strings_.size()));
  }

  void describe(const Fields& field) {
    if (field.is(kSampleType)) description_.types.push_back(type_from(field.bytes()));
    if (field.is(kDefaultType)) description_.default_type = string(field.number());
    if (field.is(kPeriodType)) description_.period_type = type_from(field.bytes());
    if (field.is(kPeriod)) description_.period = field.signed_number();
    if (field.is(kTime)) description_.time_ns = field.signed_number();
    if (field.is(kDuration)) description_.duration_ns = field.signed_number();
    if (field.is(kComment))
      field.for_each_number([&](uint64_t index) { description_.comments.push_back(string(index)); });
    if (field.is(kMapping)) {
      mappings_.add(field.bytes(), description_.mappings.size());
      description_.mappings.push_back(mapping_from(field.bytes()));
    }
  }

  ValueType type_from(std::string_view message) const {
    ValueType type;
    for (Fields field(message); field.next();) {
      if (field.is(kTypeName)) type.name = string(field.number());
      if (field.is(kTypeUnit)) type.unit = string(field.number());
    }
    return type;
  }

  MappedFile mapping_from(std::string_view message) const {
    MappedFile mapping;
    for (Fields field(message); field.next();) {
      if (field.is(kMappingStart)) mapping.start = field.number();
      if (field.is(kMappingLimit)) mapping.limit = field.number();
      if (field.is(kMappingOffset)) mapping.offset = field.number();
      if (field.is(kMappingFile)) mapping.path = string(field.number());
      if (field.is(kMappingBuildId)) mapping.build_id = string(field.number());
    }
    return mapping;
  }

  Sample::Label label_from(std::string_view message) const {
    Sample::Label label;
    for (Fields field(message); field.next();) {
      if (field.is(kLabelKey)) label.key = string(field.number());
      if (field.is(kLabelText)) label.text = string(field.number());
      if (field.is(kLabelNumber)) label.number = field.signed_number();
    }
    return label;
  }

  Location::Line line_from(std::string_view message) const {
    Location::Line line;
    std::string_view function, system_name;
    for (Fields field(message); field.next();) {
      if (field.is(kLineFunction) && field.number() != 0) function = functions_[field.number()];
      if (field.is(kLineNumber)) line.line = field.line();
    }
    for (Fields field(function); field.next();) {
      if (field.is(kFunctionName)) line.function = string(field.number());
      if (field.is(kFunctionSystemName)) system_name = string(field.number());
      if (field.is(kFunctionFile)) line.file = string(field.number());
      if (field.is(kFunctionLine)) line.function_line = field.line();
    }
    if (line.function.empty()) line.function = system_name;
    return line;
  }

  Fields samples_;
  std::vector<std::string_view> strings_;
  ById<std::string_view> locations_{"location"}, functions_{"function"};
  ById<size_t> mappings_{"mapping"};
};

}  // namespace

// The format has no magic number. But few other files begin with some of its fields, each of the right type.
bool begins_message(std::string_view head) {
  constexpr int kFieldsTried = 3;
  constexpr size_t kLongestType = 32;
  if (std::ranges::none_of(head, [](unsigned char byte) { return byte < '\t'; })) return false;
  protozero::pbf_reader reader(head.data(), head.size());
  int fields = 0;
  try {
    for (; fields < kFieldsTried && reader.next(); ++fields) {
      const uint32_t tag = reader.tag();
      const bool is_nested = reader.wire_type() == pbf_wire_type::length_delimited;
      if (!is_nested && reader.wire_type() != pbf_wire_type::varint) return false;
      if (tag > kDefaultType + 1 || (tag != kComment && is_nested != (tag <= kString || tag == kPeriodType)))
        return false;
      if (tag != kSampleType) {
        reader.skip();
      } else if (reader.get_view().size() > kLongestType) {
        return false;
      }
    }
  } catch (const protozero::end_of_buffer_exception&) {
    return fields > 0;
  } catch (const protozero::exception&) {
    return false;
  }
  return true;
}

std::unique_ptr<Decoder> decode_message(std::string_view bytes) {
  return std::make_unique<MessageDecoder>(bytes);
}

}  // namespace gyre::pprof
