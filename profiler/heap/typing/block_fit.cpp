#include "profiler/heap/typing/block_fit.h"

namespace gyre::heap {
namespace {

// An array's length or capacity is looked for this many bytes either side of the pointer to it.
constexpr uint64_t kReachOfCount = 96;
// A smaller number than this may be there by chance, which matters if the block can also be one larger
// struct.
constexpr uint64_t kLeastTellingCount = 8;

}  // namespace

bool BlockFit::fits(const Block& block, const Type& type, uint64_t offset) const {
  if (type.flexible_member() != nullptr) return offset + type.size <= block.size;
  return request_fits(heap_, offset + type.size, block);
}

uint64_t BlockFit::count_near(uint64_t pointer, const Block& block, const Type& element,
                              uint64_t least) const {
  if (pointer == 0) return 0;
  uint64_t found = 0;
  for (uint64_t address = pointer - kReachOfCount; address < pointer + kReachOfCount; address += 4) {
    const uint64_t count = memory_.number(address, 4);
    if (count >= least && count <= block.size / element.size &&
        request_fits(heap_, count * element.size, block))
      found = std::max(found, count);
  }
  return found;
}

// Whether a second element follows the first: its pointers are addresses, and one leads to a block like the
// first's.
bool BlockFit::repeats(const Block& block, Type& element) const {
  if (block.size / element.size < 2) return false;
  bool has_twin = false;
  for (const Slot& slot : types_.layouts.slots_of(element)) {
    if (slot.kind != Slot::kPointer) continue;
    const uint64_t value = memory_.word(block.address + element.size + slot.offset);
    if (value != 0 && (value < kPage || value >> cpu::kAddressBits != 0)) return false;
    const uint32_t first = heap_.blocks.starting_at(memory_.word(block.address + slot.offset));
    const uint32_t second = heap_.blocks.starting_at(value);
    has_twin |= first != kNone && second != kNone && heap_.blocks[first].size == heap_.blocks[second].size;
  }
  return has_twin;
}

Reading BlockFit::guess(const Block& block, Type& target, uint64_t offset, uint64_t pointer,
                        bool is_known_as_array) {
  if (target.size == 0 || target.size > block.size - offset) return {};
  // new[] stores the count before objects that have a destructor.
  if (target.has_destructor && offset == place_for(target, kWord)) {
    const uint64_t count = memory_.word(block.address + offset - kWord);
    if (count > 0 && count <= block.size / target.size &&
        request_fits(heap_, offset + count * target.size, block))
      return {&target, offset, count, true};
  }
  const bool is_struct = target.kind == Type::kRecord || target.kind == Type::kUnion;
  if (!is_struct || is_known_as_array)
    return offset == 0 ? Reading{&target, 0, block.size / target.size, true} : Reading{};

  // An intrusive list links members of its items, and C derives a struct by putting the base first.
  const std::vector<TypeTable::Around>* all_around = types_.table.structs_around(target);
  Reading whole;
  size_t candidates = all_around == nullptr ? 2 : 0;
  for (size_t index = 0; all_around != nullptr && index < all_around->size() && candidates < 2; ++index) {
    const TypeTable::Around& around = (*all_around)[index];
    if (around.offset != offset || around.type->begins_with_vtable || !fits(block, *around.type)) continue;
    whole = {around.type};
    ++candidates;
  }
  const uint64_t count =
      offset == 0 ? count_near(pointer, block, target, candidates == 0 ? 2 : kLeastTellingCount) : 0;
  if (count > 0) return {&target, 0, count, true};
  if (offset == 0 && candidates == 0 && repeats(block, target))
    return {&target, 0, block.size / target.size, true};
  return candidates == 1 ? whole : Reading{};
}

}  // namespace gyre::heap
