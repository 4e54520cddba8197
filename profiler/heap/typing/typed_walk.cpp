#include "profiler/heap/typing/typed_walk.h"

namespace gyre::heap {
namespace {

// The counts of a shared_ptr follow a vtable. libc++ stores one less than the number of owners.
bool has_no_owner(const MemoryCopy& memory, uint64_t counts, bool is_llvm) {
  return is_llvm ? memory.word(counts + kWord) == UINT64_MAX : memory.number(counts + kWord, 4) == 0;
}

}  // namespace

void TypedWalk::add(const Place& place, Type& type, uint64_t count) {
  if (count > 0 && !types_.layouts.slots_of(type).empty()) tasks_.push_back({place, &type, count, false});
}

void TypedWalk::add(const Variable& variable, uint32_t owner, Label label, Trust trust) {
  if (!variable.is_in_register) return add({variable.address, owner, label, trust}, *variable.type);
  for (const Slot& slot : types_.layouts.slots_of(*variable.type)) {
    if (slot.kind <= Slot::kOwnerOfArray) on_pointer({0, owner, label, trust}, slot, variable.address);
  }
}

void TypedWalk::run() {
  while (!tasks_.empty()) {
    const Task task = tasks_.back();
    if (task.count > 1) {
      tasks_.back().place.address += task.type->size;
      --tasks_.back().count;
    } else {
      tasks_.pop_back();
    }
    task.count == 0 ? open_container(task.place, *task.type) : visit(task.place, *task.type, task.is_element);
  }
}

// It calls itself once at most, since the members of an element are no elements.
void TypedWalk::visit(const Place& place, Type& type, bool is_element) {
  for (const Slot& slot : types_.layouts.slots_of(type, is_element)) {
    const Place at{place.address + slot.offset, place.owner,
                   types_.layouts.labels.join(place.label, slot.label), place.trust};
    switch (slot.kind) {
      case Slot::kPointer:
      case Slot::kOwner:
      case Slot::kOwnerOfArray:
        if (const uint64_t value = memory_.number(at.address)) on_pointer(at, slot, value);
        break;
      case Slot::kWords:
        on_words(at, slot.count);
        break;
      case Slot::kArray:
        tasks_.push_back({at, slot.type, slot.count, is_element});
        break;
      case Slot::kCases:
        add_case(at, *slot.type, is_element);
        break;
      case Slot::kVirtualBase:
        add_virtual_base(at, slot);
        break;
      case Slot::kContainer:
        tasks_.push_back({at, slot.type, 0, false});
        break;
      case Slot::kClass:
        visit({at.address, on_element(at, *slot.type), Labels::kEmpty, at.trust}, *slot.type, false);
        break;
    }
  }
}

void TypedWalk::add_case(const Place& place, Type& type, bool is_element) {
  const uint64_t tag = memory_.number(place.address + type.tag_offset, type.tag_size);
  const uint64_t mask = type.tag_size < kWord ? (uint64_t{1} << type.tag_size * 8) - 1 : UINT64_MAX;
  auto chosen = std::ranges::find_if(
      type.cases, [&](const Member& each) { return each.tag && (*each.tag & mask) == tag; });
  if (chosen == type.cases.end())
    chosen = std::ranges::find_if(type.cases, [](const Member& each) { return !each.tag; });
  if (chosen == type.cases.end()) return;
  const Label label = types_.layouts.labels.join(place.label, types_.layouts.label_of(type, *chosen));
  tasks_.push_back(
      {{place.address + chosen->offset, place.owner, label, place.trust}, chosen->type, 1, is_element});
}

void TypedWalk::add_virtual_base(const Place& place, const Slot& slot) {
  Place base = place;
  base.address += types_.vtables().word(memory_.word(place.address) - slot.count);
  if (virtual_bases_.insert({base.address, slot.type}).second) add(base, *slot.type);
}

TypedWalk::WholeObject TypedWalk::object_with_vtable(uint64_t address) {
  Type* type = types_.class_of_vtable(memory_.word(address));
  const bool is_made_shared = type != nullptr && (type->path == "std::_Sp_counted_ptr_inplace" ||
                                                  type->path == "std::__shared_ptr_emplace");
  if (!is_made_shared) return {type};
  Type* made = types_.table.parameter(*type, 0);
  if (made == nullptr || has_no_owner(memory_, address, type->is_llvm)) return {};
  // An allocator that has a state lies before the object.
  const uint64_t offset = place_for(*made, (type->is_llvm ? 3 : 2) * kWord);
  return offset + made->size + kWord > type->size ? WholeObject{made, offset} : WholeObject{};
}

void TypedWalk::open_container(const Place& place, Type& type) {
  const Container layout = type.container.value_or(Container());
  if (layout.is_pointer()) return open_pointer(place, type, layout);
  if (layout.is_function()) return open_function(place, type, layout);
  const auto check = [&](const Block& storage) { return accepts(storage); };
  if (!read_container(memory_, layout, place.address, check, contents_)) return on_words(place, type.size);
  if (!contents_.storage.empty()) visit_entries(place, layout, on_container(place, type, contents_));
}

void TypedWalk::visit_entries(const Place& place, const Container& layout, bool are_objects) {
  const auto visit_all = [&](Type* type, uint64_t offset, Label label) {
    if (type == nullptr) return;
    const uint64_t stride = layout.kind == Container::kBTree ? type->size : layout.stride;
    Place at{0, place.owner, types_.layouts.labels.join(place.label, label), Trust::kOwner};
    // A buffer of bytes may be an arena with objects in it.
    const bool is_bytes = type->kind == Type::kByte && stride == 1;
    if (!is_bytes && types_.layouts.slots_of(*type, are_objects).empty()) return;
    for (const Contents::Row& row : contents_.rows) {
      at.address = row.address + offset;
      if (is_bytes) on_words(at, row.count);
      for (uint64_t index = 0; !is_bytes && index < row.count; ++index, at.address += stride)
        visit(at, *type, are_objects);
    }
  };
  visit_all(layout.key, layout.key_offset, Labels::kKey);
  visit_all(layout.element, layout.element_offset, Labels::kElement);
}

void TypedWalk::open_pointer(const Place& place, Type& type, const Container& layout) {
  const uint64_t first = memory_.word(place.address + layout.first);
  if (layout.kind == Container::kSharedPointer) {
    const uint64_t counts = memory_.word(place.address + kWord);
    if (counts == 0 && first == 0) return;
    return on_shared(place, type,
                     {counts, first, layout.element, layout.is_weak,
                      layout.is_weak && has_no_owner(memory_, counts, type.is_llvm)});
  }
  Type* pointee = layout.table == Container::kAbsent
                      ? layout.element
                      : types_.type_behind_trait(memory_.word(place.address + layout.table));
  const uint64_t object = first + (pointee == nullptr ? 0 : place_for(*pointee, layout.element_offset));
  on_shared(place, type,
            {first, object, pointee, layout.is_weak, layout.is_weak && memory_.word(first) == 0});
}

// libstdc++ has a pointer to a function of a class that is made for the callable's type, and keeps small and
// plain callables in place. libc++ has a pointer to an object of such a class, which may be in place.
void TypedWalk::open_function(const Place& place, Type& type, const Container& layout) {
  const uint64_t pointer = memory_.word(place.address + layout.first);
  if (pointer == 0) return;
  Type* handler =
      type.is_llvm ? types_.class_of_vtable(memory_.word(pointer)) : types_.class_of_function(pointer);
  Type* callable = handler == nullptr
                       ? nullptr
                       : types_.table.parameter(*handler, handler->path == "std::_Function_handler" ? 1 : 0);
  if (callable == nullptr) return on_words(place, type.size);
  const uint64_t start = type.is_llvm ? pointer : memory_.word(place.address);
  const uint64_t offset = type.is_llvm ? place_for(*callable, kWord) : 0;
  const bool is_in_place =
      type.is_llvm ? pointer == place.address : callable->size <= 2 * kWord && !callable->has_destructor;
  Place at = place;
  at.address = (is_in_place ? place.address : start) + offset;
  if (!is_in_place) {
    const Contents contents{{{start, offset + callable->size}}, {}};
    if (!accepts(contents.storage.front())) return on_words(place, type.size);
    on_container(place, type, contents);
  } else if (!type.is_llvm && types_.layouts.slots_of(*callable).empty()) {
    on_words(place, kWord);  // one with a copy constructor of its own is not in place after all
  }
  add(at, *callable);
}

}  // namespace gyre::heap
