#pragma once

#include <functional>

#include "profiler/formats/gecko/catalogue.h"

namespace gyre::gecko {

// One thread's frame and string tables, which get the profile's frames as they are used.
class FrameTable {
 public:
  FrameTable(const model::Profile& profile, FileCatalogue& file, ProcessCatalogue& process)
      : profile_(profile), file_(file), process_(process) {}

  uint32_t string(std::string_view text) {
    return is_ascii(text) ? strings_.intern(text) : strings_.intern(valid_utf8(text));
  }
  // The same for a marker's name, of which there may be millions. After very many, a new name is not
  // kept: it gets a new index each time, and `write` has to be given those names again. No other string may
  // follow them.
  uint32_t marker_name(std::string_view name);
  // Call it before asking for the rows of the profile's stacks.
  void put_functions_before_labels();
  uint32_t row_of(uint32_t frame);

  using VisitName = std::function<void(std::string_view)>;
  // `visit_marker_names` repeats the arguments of `marker_name`, in order.
  void write(Writer& json, const std::function<void(const VisitName&)>& visit_marker_names) const;

 private:
  struct Row {
    uint32_t location;
    uint32_t line;
    std::pair<uint32_t, uint32_t> category;
    uint64_t address;
    uint32_t inline_depth;
    bool is_label;

    bool operator==(const Row&) const = default;
    template <class Hash>
    friend Hash AbslHashValue(Hash hash, const Row& row) {
      return Hash::combine(std::move(hash), row.location, row.line, row.address);
    }
  };

  std::string location(const model::Function& function);
  std::optional<uint32_t> find(std::string_view text) const {
    return is_ascii(text) ? strings_.find(text) : strings_.find(valid_utf8(text));
  }

  const model::Profile& profile_;
  FileCatalogue& file_;
  ProcessCatalogue& process_;
  model::TextTable strings_;
  uint32_t names_kept_ = 0;
  uint32_t names_not_kept_ = 0;
  model::Interner<Row> rows_;
  absl::flat_hash_map<uint32_t, uint32_t> row_of_frame_;
};

}  // namespace gyre::gecko
