#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>

#include "profiler/heap/types/type_table.h"

namespace gyre::heap {

// The names of edges, such as "parcels[…].label", each stored once.
class Labels {
 public:
  static constexpr Label kEmpty = 0;
  static constexpr Label kElement = 1;
  static constexpr Label kKey = 2;

  Labels();
  Label of(std::string_view text);
  Label join(Label outer, Label inner) {
    return outer == kEmpty || inner == kEmpty ? outer | inner : join_both(outer, inner);
  }
  const std::string& text(Label label) const { return texts_[label]; }

 private:
  Label join_both(Label outer, Label inner);

  std::deque<std::string> texts_;
  absl::flat_hash_map<std::string_view, Label> by_text_;
  absl::flat_hash_map<std::pair<Label, Label>, Label> joined_;
};

// Flattens types into slots. The members of a library's own types add nothing to a label, so a pointer in a
// unique_ptr, an atomic or a Mutex has the name of the program's field.
class Layouts {
 public:
  explicit Layouts(TypeTable& table) : table_(table) {}

  // In a container's element, each class of the program's own is one slot.
  const std::vector<Slot>& slots_of(Type& type, bool is_element = false) {
    const auto& known = type.slots[is_element ? 1 : 0];
    return known ? *known : flatten(type, is_element);
  }
  Label label_of(const Type& owner, const Member& member);
  // The one class that a wrapper such as Mutex<T> holds, or else `type`.
  Type& unwrapped(Type& type);

  Labels labels;

 private:
  const std::vector<Slot>& flatten(Type& type, bool is_element);
  std::vector<Slot> flatten_record(Type& type, bool is_element);
  void add_member(const Type& owner, const Member& member, bool is_element, std::vector<Slot>& slots);

  TypeTable& table_;
};

}  // namespace gyre::heap
