#include "profiler/formats/gecko/catalogue.h"

#include <fmt/format.h>

#include "platform/cpu/architecture.h"
#include "profiler/model/wait_kind.h"
#include "profiler/symbols/object_file.h"

namespace gyre::gecko {
namespace {

using model::FrameKind;

// Firefox Profiler keeps a category or a subcategory in one byte.
constexpr uint32_t kMaxNames = 200;
constexpr auto kLabel = static_cast<uint32_t>(FrameKind::kLabel);

// In the order of FrameKind.
constexpr const char* kColours[] = {"grey", "yellow", "orange", "red", "lightblue", "green", "blue"};
constexpr const char* kLabelColours[] = {"purple", "magenta", "brown", "lightgreen", "lightred", "darkgray"};
// In the order of model::Field::Type.
constexpr const char* kFormats[] = {"decimal", "bytes", "duration", "string"};

std::string name_of_schema(uint32_t index) { return fmt::format("gyre.{}", index); }

std::string table_label(const MarkerSchema& schema) {
  std::string label;
  for (const MarkerSchema::Field& field : schema.fields) {
    // A label is a template, so only keys that cannot be mistaken for a part of it go in.
    if (field.key.find_first_of("{}.?:'") != std::string::npos) continue;
    if (!label.empty()) label += ", ";
    if (schema.fields.size() > 1) label += field.key + " ";
    label += "{marker.data." + field.key + "}";
  }
  return label;
}

void write_schema(Writer& json, const std::string& name, const MarkerSchema& schema) {
  json.member("name", name);
  json.key("display").array([&] {
    json.value("marker-chart");
    json.value("marker-table");
    if (schema.kind == model::Marker::kPlain && !schema.is_instant) json.value("timeline-overview");
  });
  json.member("tableLabel", table_label(schema));
  json.member("chartLabel", schema.fields.empty() ? "{marker.name}" : table_label(schema));
  json.key("data").array([&] {
    for (const MarkerSchema::Field& field : schema.fields) {
      json.object([&] {
        json.member("key", field.key);
        json.member("label", field.label);
        json.member("format", schema.kind == model::Marker::kRenderFrame ? "integer" : kFormats[field.type]);
      });
    }
  });
  if (schema.kind != model::Marker::kCounter) return;
  json.key("graphs").array([&] {
    json.object([&] {
      json.member("key", "value");
      json.member("type", "line");
      json.member("color", "teal");
    });
  });
}

}  // namespace

MarkerSchema::MarkerSchema(const model::Marker& marker, std::span<const model::Field> values)
    : kind(marker.kind), is_instant(marker.instant) {
  // The viewer gives these keys a meaning, or has them in every object.
  static constexpr std::string_view kReserved[] = {"type",    "stack",         "cause",     "startTime",
                                                   "endTime", "innerWindowID", "__proto__", ""};
  for (const model::Field& value : values) {
    const std::string label = valid_utf8(value.key);
    std::string key = label;
    while (std::ranges::count(kReserved, key) + std::ranges::count(fields, key, &Field::key) > 0) key += '_';
    fields.push_back({key, label, value.type});
  }
}

FileCatalogue::FileCatalogue() {
  for (const std::string_view name : model::kKindNames) categories_.intern(name);
  for (const std::string_view name : model::kWaitNames)
    subcategories_[static_cast<uint32_t>(FrameKind::kWait)].intern(name.empty() ? "Other" : name);
}

std::pair<uint32_t, uint32_t> FileCatalogue::category(const model::Category& category) {
  auto index = static_cast<uint32_t>(category.kind);
  // The built-in categories say what a thread was doing, which a label cannot claim.
  if (index == kLabel && categories_.size() < kMaxNames)
    index = std::max(categories_.intern(category.name), kLabel);
  if (category.kind == FrameKind::kScript) languages_.insert(index = categories_.intern(category.name));
  if (category.kind == FrameKind::kUserCode) index = categories_.intern(category.name);
  if (category.detail.empty()) return {index, 0};
  model::Interner<std::string_view>& names = subcategories_[index];
  names.intern("Other");
  return {index, names.size() < kMaxNames ? names.intern(category.detail) : 0};
}

std::string FileCatalogue::schema_name(const MarkerSchema& schema) {
  return name_of_schema(schemas_.intern(schema));
}

void FileCatalogue::write_categories(Writer& json) const {
  for (uint32_t index = 0; index < categories_.size(); ++index) {
    json.object([&] {
      json.member("name", categories_[index]);
      json.member("color", index <= kLabel ? kColours[index]
                                           : kLabelColours[(index - kLabel - 1) % std::size(kLabelColours)]);
      if (languages_.contains(index)) json.member("gyreLanguage", true);
      json.key("subcategories").array([&] {
        if (!subcategories_.contains(index)) return json.value("Other");
        for (const std::string_view name : subcategories_.at(index).values()) json.value(name);
      });
    });
  }
}

void FileCatalogue::write_marker_schemas(Writer& json) const {
  for (uint32_t index = 0; index < schemas_.size(); ++index) {
    json.object([&] { write_schema(json, name_of_schema(index), schemas_[index]); });
  }
}

uint64_t ProcessCatalogue::address_of(uint32_t library) {
  const uint32_t index = libraries_.intern(library);
  if (index + 1 == starts_.size())
    starts_.push_back(((starts_.back() + profile_.libraries[library].size) | 0xfffff) + 1);
  return starts_[index];
}

void ProcessCatalogue::write(Writer& json) const {
  json.key("libs").array([&] {
    for (uint32_t index = 0; index < libraries_.size(); ++index) {
      const model::Library& library = profile_.libraries[libraries_[index]];
      json.object([&] {
        json.member("start", starts_[index]);
        json.member("end", std::min(starts_[index] + library.size, starts_[index + 1]));
        json.member("offset", 0);
        json.member("arch", GYRE_CPU_NAME);
        json.member("name", library.name);
        json.member("path", library.path);
        json.member("debugName", library.name);
        json.member("debugPath", library.path);
        json.member("breakpadId", symbols::breakpad_id(std::string(library.build_id)));
        json.member("codeId", library.build_id);
      });
    }
  });
  json.key("sources").table({"id", "filename", "startLine", "startColumn", "sourceMapURL"}, [&] {
    for (const std::string_view file : sources_.values()) json.row(nullptr, file, 1, 1, nullptr);
  });
}

}  // namespace gyre::gecko
