#include "profiler/heap/types/layouts.h"

#include <algorithm>

#include "profiler/heap/types/library_types.h"

namespace gyre::heap {
namespace {

constexpr size_t kLongestLabel = 300;
constexpr size_t kMostSlots = 100'000;
constexpr uint64_t kAddressSize = 8;

std::vector<Slot> as_words(const Type& type) {
  if (type.size < kAddressSize) return {};
  return {{Slot::kWords, Labels::kEmpty, 0, nullptr, type.size}};
}

}  // namespace

Labels::Labels() {
  for (const std::string_view text : {"", "[…]", "[…].key"}) of(text);
}

Label Labels::of(std::string_view text) {
  if (const auto known = by_text_.find(text); known != by_text_.end()) return known->second;
  const auto label = static_cast<Label>(texts_.size());
  by_text_[texts_.emplace_back(text)] = label;
  return label;
}

Label Labels::join_both(Label outer, Label inner) {
  const auto [joined, added] = joined_.try_emplace({outer, inner}, outer);
  if (added && text(outer).size() < kLongestLabel)
    joined->second = of(text(outer) + (text(inner).starts_with('[') ? "" : ".") + text(inner));
  return joined->second;
}

Label Layouts::label_of(const Type& owner, const Member& member) {
  const bool is_tuple = owner.path == "std::pair" || owner.own_name.starts_with('(');
  if (owner.is_library && !is_tuple) return Labels::kEmpty;
  // Rust numbers fields as "__0", and GCC names what a lambda has captured "__name".
  const bool has_prefix = member.name.size() > 2 && member.name.starts_with("__") &&
                          (owner.own_name.empty() || (member.name[2] >= '0' && member.name[2] <= '9'));
  return labels.of(member.name.substr(has_prefix ? 2 : 0));
}

const std::vector<Slot>& Layouts::flatten(Type& type, bool is_element) {
  std::optional<std::vector<Slot>>& known = type.slots[is_element ? 1 : 0];
  known.emplace();
  if (type.kind == Type::kUnknown) {
    known = as_words(type);
  } else if (type.kind == Type::kPointer) {
    const auto kind = type.path == "alloc::boxed::Box" ? Slot::kOwner : Slot::kPointer;
    known->push_back({kind, Labels::kEmpty, 0, &type});
  } else if (type.kind == Type::kArray) {
    Type& element = table_.resolve(type.target);
    if (element.kind == Type::kByte) {
      known = as_words(type);
    } else if (type.count > 0 && !slots_of(element, is_element).empty()) {
      known->push_back({Slot::kArray, Labels::kElement, 0, &element, type.count});
    }
  } else if (type.kind == Type::kUnion) {
    const auto may_point = [&](const Member& each) {
      return each.type->kind == Type::kUnknown || !slots_of(*each.type).empty();
    };
    if (std::ranges::any_of(type.members, may_point)) known = as_words(type);
  } else if (type.kind == Type::kRecord) {
    known = flatten_record(type, is_element);
  }
  return *known;
}

std::vector<Slot> Layouts::flatten_record(Type& type, bool is_element) {
  if (type.size == 0) return {};
  if (is_element && type.is_class()) return {{Slot::kClass, Labels::kEmpty, 0, &type}};
  if (!type.container) type.container = as_container(table_, type);
  if (type.container) return {{Slot::kContainer, Labels::kEmpty, 0, &type}};
  if (type.cases.empty()) add_cases(table_, type);
  if (!type.cases.empty()) {
    const auto has_slots = [&](const Member& each) { return !slots_of(*each.type, is_element).empty(); };
    if (std::ranges::none_of(type.cases, has_slots)) return {};
    return {{Slot::kCases, Labels::kEmpty, 0, &type}};
  }
  std::vector<Slot> slots;
  for (const Member& member : type.members) {
    add_member(type, member, is_element, slots);
    if (slots.size() > kMostSlots) return as_words(type);
  }
  // An atomic number is often a pointer with a tag.
  const bool is_atomic = type.path == "std::atomic" || type.path.starts_with("core::sync::atomic::");
  if (slots.empty() && (is_atomic || type.members.empty())) return as_words(type);
  if (type.path == "std::unique_ptr") {
    const Type* owned = table_.parameter(type, 0);
    const bool is_array = owned != nullptr && owned->kind == Type::kArray;
    for (Slot& slot : slots) {
      if (slot.kind == Slot::kPointer && slots.size() == 1)
        slot.kind = is_array ? Slot::kOwnerOfArray : Slot::kOwner;
    }
  }
  return slots;
}

void Layouts::add_member(const Type& owner, const Member& member, bool is_element, std::vector<Slot>& slots) {
  const Label label = label_of(owner, member);
  if (member.vtable_slot != 0) {
    slots.push_back({Slot::kVirtualBase, label, 0, member.type, member.vtable_slot});
  } else if (member.type->kind == Type::kUnknown && member.type->size == 0) {
    uint64_t end = owner.size;  // of the room that the member may take
    for (const Member& other : owner.members)
      end = other.offset > member.offset ? std::min(end, other.offset) : end;
    slots.push_back({Slot::kWords, label, member.offset, nullptr, end - member.offset});
  } else {
    for (Slot slot : slots_of(*member.type, is_element)) {
      slot.label = labels.join(label, slot.label);
      slot.offset += member.offset;
      slots.push_back(slot);
    }
  }
}

Type& Layouts::unwrapped(Type& type) {
  if (!type.is_library) return type;
  const std::vector<Slot>& slots = slots_of(type, /*is_element=*/true);
  const auto is_more = [](const Slot& slot) { return slot.kind != Slot::kWords; };
  if (std::ranges::count_if(slots, is_more) != 1) return type;
  const Slot& only = *std::ranges::find_if(slots, is_more);
  return only.kind == Slot::kClass ? *only.type : type;
}

}  // namespace gyre::heap
