#pragma once

#include <string>
#include <vector>

#include "json/gecko_writer.h"
#include "profiler/collector/history/segment.h"

// What a file's threads refer to outside themselves. It grows as they are written, and follows them.
namespace gyre::collector {

// In the order of `meta.categories`. Those of labels come after.
enum Category : uint32_t { kOther, kApplication, kLibrary, kKernel, kBlocked, kJit, kLabel };

// The categories and the marker schemas of a whole file.
class FileCatalogue {
 public:
  struct SchemaField {
    std::string key;  // unique, and none of the format's own
    std::string label;
    buffer::FieldType type;

    bool operator==(const SchemaField&) const = default;
    template <class Hash>
    friend Hash AbslHashValue(Hash hash, const SchemaField& field) {
      return Hash::combine(std::move(hash), field.label, field.type);
    }
  };
  using Schema = std::pair<buffer::MarkerKind, std::vector<SchemaField>>;

  FileCatalogue();

  uint32_t label_category(const std::string& name);
  uint32_t jit_subcategory(const std::string& tier);
  // Returns the marker's `type`.
  std::string schema_name(const Schema& schema);

  void write_categories(gecko::Writer& json) const;
  void write_marker_schemas(gecko::Writer& json) const;

 private:
  Interner<std::string> categories_;
  Interner<std::string> tiers_;
  Interner<Schema> schemas_;
};

// The libraries and the source files of one process.
class ProcessCatalogue {
 public:
  // Where the module is taken to begin. The ranges are made up, since real ones overlap after dlclose.
  uint64_t address_of(const std::shared_ptr<Module>& module);
  uint32_t source(const std::string& file) { return sources_.intern(file); }

  void write(gecko::Writer& json) const;

 private:
  Interner<std::shared_ptr<Module>> modules_;
  std::vector<uint64_t> starts_ = {1 << 20};
  Interner<std::string> sources_;
};

}  // namespace gyre::collector
