#include "tests/report/pprof_file.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "platform/error.h"
#include "platform/text.h"
#include "tests/support/files.h"

namespace gyre::test {
namespace {

// A protobuf message's fields, by their numbers in profile.proto.
class Message {
 public:
  explicit Message(const std::string& bytes) {
    for (protozero::pbf_reader reader(bytes); reader.next();) {
      if (reader.wire_type() == protozero::pbf_wire_type::varint) {
        numbers_[reader.tag()] = reader.get_uint64();
      } else {
        parts_[reader.tag()].push_back(reader.get_bytes());
      }
    }
  }

  uint64_t number(uint32_t field) { return numbers_[field]; }
  const std::vector<std::string>& parts(uint32_t field) { return parts_[field]; }
  std::vector<uint64_t> packed(uint32_t field) {
    std::vector<uint64_t> numbers;
    for (const std::string& part : parts_[field]) {
      const char* const end = part.data() + part.size();
      for (const char* next = part.data(); next != end;)
        numbers.push_back(protozero::decode_varint(&next, end));
    }
    return numbers;
  }

  // The entries of a table, of which the n-th must have the id n.
  std::vector<Message> table(uint32_t field, const char* what) {
    std::vector<Message> entries;
    for (const std::string& part : parts_[field]) {
      const uint64_t id = entries.emplace_back(part).number(1);
      if (id != entries.size()) fail("{} number {} has the id {}", what, entries.size(), id);
    }
    return entries;
  }

 private:
  std::map<uint32_t, uint64_t> numbers_;
  std::map<uint32_t, std::vector<std::string>> parts_;
};

std::vector<PprofFile::Location> read_locations(Message& profile) {
  const std::vector<std::string>& strings = profile.parts(6);
  std::vector<Message> mappings = profile.table(3, "mapping");
  std::vector<Message> functions = profile.table(5, "function");
  for (Message& mapping : mappings) {
    if (std::max(mapping.number(5), mapping.number(6)) >= strings.size())
      fail("a mapping has no such string");
  }
  for (Message& function : functions) {
    if (function.number(4) >= strings.size()) fail("a function has no such file");
  }
  std::vector<PprofFile::Location> locations;
  std::set<uint64_t> addresses{0};
  for (Message& location : profile.table(4, "location")) {
    auto& [address, text] = locations.emplace_back(PprofFile::Location{location.number(3), ""});
    for (const std::string& part : location.parts(4)) {
      Message line(part);
      text += fmt::format("{}:{};", strings.at(functions.at(line.number(1) - 1).number(2)), line.number(2));
    }
    if (!addresses.insert(address).second) fail("{} has no address of its own", text);
    if (location.number(2) == 0) continue;
    Message& mapping = mappings.at(location.number(2) - 1);
    if (address < mapping.number(2) || address >= mapping.number(3)) fail("{} is outside its mapping", text);
  }
  return locations;
}

}  // namespace

PprofFile read_pprof(const std::string& path) {
  Message profile(read_file(path));
  const std::vector<std::string>& strings = profile.parts(6);
  if (!strings.at(0).empty()) fail("the first string is not empty");
  for (const std::string& text : strings) {
    if (text != valid_utf8(text)) fail("'{}' is not UTF-8", printable(text));
  }
  PprofFile file;
  file.time_ns = static_cast<int64_t>(profile.number(9));
  file.duration_ns = static_cast<int64_t>(profile.number(10));
  for (const std::string& part : profile.parts(1)) {
    file.types.push_back(strings.at(Message(part).number(1)));
    if (file.types.back().find('-') != std::string::npos) fail("the type {} has a hyphen", file.types.back());
  }
  const std::vector<PprofFile::Location> locations = read_locations(profile);
  for (const auto& [address, text] : locations) file.addresses.emplace(text, address);
  for (const std::string& part : profile.parts(2)) {
    Message message(part);
    PprofFile::Sample& sample = file.samples.emplace_back();
    for (const uint64_t id : message.packed(1)) sample.stack.push_back(locations.at(id - 1));
    for (const uint64_t value : message.packed(2)) sample.values.push_back(static_cast<int64_t>(value));
    if (sample.values.size() != file.types.size()) fail("a sample has {} values", sample.values.size());
    for (const std::string& bytes : message.parts(3)) {
      Message label(bytes);
      if (label.number(1) == 0) fail("a label has no key");
      sample.labels[strings.at(label.number(1))] =
          label.number(2) != 0 ? strings.at(label.number(2)) : std::to_string(label.number(3));
    }
  }
  return file;
}

int64_t PprofFile::total(const std::string& type, const std::string& function) const {
  const size_t column = std::ranges::find(types, type) - types.begin();
  const auto has_function = [&](const Location& location) { return location.text.starts_with(function); };
  int64_t sum = 0;
  for (const Sample& sample : samples) {
    if (std::ranges::any_of(sample.stack, has_function)) sum += sample.values.at(column);
  }
  return sum;
}

PprofFile AlloyDelta::next(const PprofFile& scrape) {
  std::map<Key, PprofFile::Sample> merged;
  for (const PprofFile::Sample& sample : scrape.samples) {
    Key key{{}, sample.labels};
    for (const PprofFile::Location& location : sample.stack) key.first.push_back(location.address);
    const auto [entry, is_new] = merged.emplace(key, sample);
    for (size_t i = 0; !is_new && i < sample.values.size(); ++i) entry->second.values[i] += sample.values[i];
  }
  PprofFile delta = scrape;
  delta.samples.clear();
  for (auto& [key, sample] : merged) {
    for (const size_t i : {0, 1}) sample.values[i] -= std::exchange(allocated_[key][i], sample.values[i]);
    delta.samples.push_back(sample);
  }
  return delta;
}

}  // namespace gyre::test
