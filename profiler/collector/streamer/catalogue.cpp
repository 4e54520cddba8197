#include "profiler/collector/streamer/catalogue.h"

#include <fmt/core.h>

namespace gyre::collector {
namespace {

using buffer::MarkerKind;

// Firefox Profiler keeps a category or a subcategory in one byte.
constexpr uint32_t kMaxNames = 200;

// In the order of Category.
constexpr std::pair<const char*, const char*> kCategories[] = {
    {"Other", "grey"},        {"Application", "yellow"}, {"Library", "orange"}, {"Kernel", "red"},
    {"Blocked", "lightblue"}, {"JIT", "green"},          {"Label", "blue"},
};
constexpr const char* kLabelColours[] = {"purple", "magenta", "brown", "lightgreen", "lightred", "darkgray"};
// In the order of buffer::FieldType.
constexpr const char* kFormats[] = {"decimal", "bytes", "duration", "string"};

std::string name_of_schema(uint32_t index) { return fmt::format("gyre.{}", index); }

std::string table_label(const FileCatalogue::Schema& schema) {
  std::string label;
  for (const FileCatalogue::SchemaField& field : schema.second) {
    // A label is a template, so only keys that cannot be mistaken for a part of it go in.
    if (field.key.find_first_of("{}.?:'") != std::string::npos) continue;
    if (!label.empty()) label += ", ";
    if (schema.second.size() > 1) label += field.key + " ";
    label += "{marker.data." + field.key + "}";
  }
  return label;
}

void write_schema(gecko::Writer& json, const std::string& name, const FileCatalogue::Schema& schema) {
  const bool is_counter = schema.first == MarkerKind::kCounter;
  json.member("name", name);
  json.key("display").array([&] {
    json.value("marker-chart");
    json.value("marker-table");
    if (schema.first == MarkerKind::kSpan) json.value("timeline-overview");
  });
  json.member("tableLabel", table_label(schema));
  json.member("chartLabel", schema.second.empty() ? "{marker.name}" : table_label(schema));
  json.key("data").array([&] {
    for (const FileCatalogue::SchemaField& field : schema.second) {
      json.object([&] {
        json.member("key", field.key);
        json.member("label", field.label);
        json.member("format",
                    schema.first == MarkerKind::kFrame ? "integer" : kFormats[static_cast<int>(field.type)]);
      });
    }
  });
  if (!is_counter) return;
  json.key("graphs").array([&] {
    json.object([&] {
      json.member("key", "value");
      json.member("type", "line");
      json.member("color", "teal");
    });
  });
}

}  // namespace

FileCatalogue::FileCatalogue() {
  for (const auto& [name, colour] : kCategories) categories_.intern(name);
  tiers_.intern("Other");
}

uint32_t FileCatalogue::label_category(const std::string& name) {
  // The built-in categories say what a thread was doing, which a label cannot claim.
  const uint32_t category =
      name.empty() || categories_.size() == kMaxNames ? kLabel : categories_.intern(name);
  return std::max<uint32_t>(category, kLabel);
}

uint32_t FileCatalogue::jit_subcategory(const std::string& tier) {
  return tier.empty() || tiers_.size() == kMaxNames ? 0 : tiers_.intern(tier);
}

std::string FileCatalogue::schema_name(const Schema& schema) {
  return name_of_schema(schemas_.intern(schema));
}

void FileCatalogue::write_categories(gecko::Writer& json) const {
  for (uint32_t index = 0; index < categories_.size(); ++index) {
    json.object([&] {
      json.member("name", categories_[index]);
      json.member("color", index <= kLabel ? kCategories[index].second
                                           : kLabelColours[(index - kLabel - 1) % std::size(kLabelColours)]);
      json.key("subcategories");
      if (index == kBlocked) {
        json.row("Other", "Lock", "I/O", "Sleep");  // in the order of WaitKind
      } else if (index == kJit) {
        json.array([&] {
          for (const std::string& tier : tiers_.values()) json.value(tier);
        });
      } else {
        json.row("Other");
      }
    });
  }
}

void FileCatalogue::write_marker_schemas(gecko::Writer& json) const {
  for (uint32_t index = 0; index < schemas_.size(); ++index) {
    json.object([&] { write_schema(json, name_of_schema(index), schemas_[index]); });
  }
}

uint64_t ProcessCatalogue::address_of(const std::shared_ptr<Module>& module) {
  const uint32_t index = modules_.intern(module);
  if (index + 1 == starts_.size())
    starts_.push_back(((starts_.back() + module->identity().size) | 0xfffff) + 1);
  return starts_[index];
}

void ProcessCatalogue::write(gecko::Writer& json) const {
  json.key("libs").array([&] {
    for (uint32_t index = 0; index < modules_.size(); ++index) {
      const Module& module = *modules_[index];
      json.object([&] {
        json.member("start", starts_[index]);
        json.member("end", starts_[index] + module.identity().size);
        json.member("offset", 0);
        json.member("arch", "x86_64");
        json.member("name", module.name());
        json.member("path", module.identity().path);
        json.member("debugName", module.name());
        json.member("debugPath", module.identity().path);
        json.member("breakpadId", symbols::breakpad_id(module.identity().build_id));
        json.member("codeId", module.identity().build_id);
      });
    }
  });
  json.key("sources").table({"id", "filename", "startLine", "startColumn", "sourceMapURL"}, [&] {
    for (const std::string& file : sources_.values()) json.row(nullptr, file, 1, 1, nullptr);
  });
}

}  // namespace gyre::collector
