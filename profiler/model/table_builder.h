#pragma once

#include <absl/container/flat_hash_map.h>

#include <tuple>

#include "profiler/model/profile.h"

namespace gyre::model {

// Adds to the tables of a profile, each entry once. Every function returns the entry's index, and keeps
// copies of the text that it is given.
class TableBuilder {
 public:
  // What tells two functions apart in some formats, beyond the fields of Function.
  using Variant = std::tuple<const char*, int64_t, bool>;

  explicit TableBuilder(Profile& profile) : profile_(profile) {}

  std::string_view text(std::string_view text);
  uint32_t function(Function function, const Variant& variant = {});
  uint32_t library(Library library);
  uint32_t category(Category category);
  uint32_t frame(const Frame& frame);

 private:
  // Equal texts have one address, which stands for them in these keys.
  using Text = const char*;

  Profile& profile_;
  absl::flat_hash_map<std::tuple<Text, Text, Text, uint32_t, Variant>, uint32_t> functions_;
  absl::flat_hash_map<std::tuple<Text, Text, uint8_t>, uint32_t> libraries_, categories_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t, uint32_t, uint64_t, uint32_t>, uint32_t>
      frames_;
};

}  // namespace gyre::model
