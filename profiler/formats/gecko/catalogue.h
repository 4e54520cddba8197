// What a file's threads refer to outside themselves. It grows as they are written, and follows them.
#pragma once

#include <set>
#include <span>

#include "json/writer.h"
#include "profiler/model/interner.h"
#include "profiler/model/profile.h"

namespace gyre::gecko {

using json::Milliseconds, json::milliseconds, json::Writer;

// What markers of one type have in common.
struct MarkerSchema {
  struct Field {
    std::string key;  // unique, and none of the format's own
    std::string label;
    model::Field::Type type;

    bool operator==(const Field&) const = default;
  };

  MarkerSchema(const model::Marker& marker, std::span<const model::Field> values);

  bool operator==(const MarkerSchema&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const MarkerSchema& schema) {
    for (const Field& field : schema.fields) hash = Hash::combine(std::move(hash), field.label, field.type);
    return Hash::combine(std::move(hash), schema.kind, schema.is_instant);
  }

  model::Marker::Kind kind;
  bool is_instant;
  std::vector<Field> fields;
};

// The categories and the marker schemas of a whole file. The first categories are those of model::FrameKind,
// in its order, and the labels' own come after.
class FileCatalogue {
 public:
  FileCatalogue();

  // The indexes of the category and of its subcategory.
  std::pair<uint32_t, uint32_t> category(const model::Category& category);
  // Returns the marker's `type`.
  std::string schema_name(const MarkerSchema& schema);

  void write_categories(Writer& json) const;
  void write_marker_schemas(Writer& json) const;

 private:
  model::Interner<std::string_view> categories_;
  std::set<uint32_t> languages_;  // the categories of script frames
  std::map<uint32_t, model::Interner<std::string_view>> subcategories_;
  model::Interner<MarkerSchema> schemas_;
};

// The libraries and the source files of one process.
class ProcessCatalogue {
 public:
  explicit ProcessCatalogue(const model::Profile& profile) : profile_(profile) {}

  // Where the library is taken to begin. The ranges are made up, since real ones overlap after dlclose.
  uint64_t address_of(uint32_t library);
  uint32_t source(std::string_view file) { return sources_.intern(file); }

  void write(Writer& json) const;

 private:
  const model::Profile& profile_;
  model::Interner<uint32_t> libraries_;
  std::vector<uint64_t> starts_ = {1 << 20};
  model::Interner<std::string_view> sources_;
};

}  // namespace gyre::gecko
