#include "profiler/heap/typing/typed_heap.h"

#include "profiler/heap/allocators/glibc_leftovers.h"
#include "profiler/heap/typing/block_fit.h"
#include "profiler/heap/typing/typed_walk.h"

namespace gyre::heap {
namespace {

using Reference = TypedHeap::Reference;

// A wrong type has led to other blocks before it is found out. So the walk is repeated without it.
constexpr int kMostWalks = 3;
// Past these, elements stay part of their container's storage.
constexpr uint64_t kMostElementsOfContainer = 10'000'000;
constexpr uint64_t kMostElements = 50'000'000;

// What one walk has learnt from pointers that disagree, for the next.
struct Verdicts {
  std::vector<Trust> least_trust;  // for each block, of a pointer that may give it a type
  absl::flat_hash_map<uint32_t, Type*> wider_types;
  bool have_changed = false;
};

class BlockTyper final : private TypedWalk {
 public:
  BlockTyper(const MemoryCopy& memory, const Heap& heap, ProgramTypes& types, Verdicts& verdicts)
      : TypedWalk(memory, types),
        heap_(heap),
        blocks_(heap.blocks),
        fit_(memory, heap, types),
        verdicts_(verdicts),
        claims_(heap.blocks.size()) {
    result_.blocks.resize(blocks_.size());
  }

  TypedHeap walk(const std::vector<Root>& roots) {
    first_element_ = blocks_.size() + roots.size();
    for (uint32_t index = 0; index < roots.size(); ++index) {
      const bool is_frame = roots[index].kind == RootKind::kStack;
      if (is_frame) settle();
      for (const Variable& variable : roots[index].variables) {
        const Label label = types_.layouts.labels.of(variable.name);
        add(variable, blocks_.size() + index, label, is_frame ? Trust::kUnsure : Trust::kOwner);
        if (is_frame && !variable.is_in_register)
          scan_numbers({variable.address, blocks_.size() + index, label, Trust::kNone}, *variable.type, 1);
      }
    }
    settle();
    for (const uint32_t block : Indices{0, blocks_.size()}) {
      if (claims_[block].trust == Trust::kNone && claim_by_vtable(block, Trust::kUnsure)) settle();
    }
    return std::move(result_);
  }

 private:
  enum class Form : uint8_t { kObject, kArray, kStorage };

  struct Claim {
    Type* type = nullptr;
    Trust trust = Trust::kNone;
    Form form = Form::kObject;
  };

  // A pointer whose turn has not come, since more trusted ones go first.
  struct Waiting {
    Type* target;
    uint64_t value;
    uint64_t address;
    uint32_t block;
    bool is_to_array;
  };

  std::vector<Waiting>& waiting(Trust trust) { return waiting_[static_cast<size_t>(trust)]; }

  void settle() {
    for (;;) {
      run();
      Trust trust = Trust::kPointer;
      while (trust != Trust::kNone && waiting(trust).empty())
        trust = static_cast<Trust>(static_cast<int>(trust) - 1);
      if (trust == Trust::kNone) return;
      const Waiting pointer = waiting(trust).back();
      waiting(trust).pop_back();
      trust == Trust::kGuess ? guess(pointer) : follow(pointer, trust);
    }
  }

  void refer(const Place& from, Reference::Kind kind, uint64_t value) {
    result_.references.push_back({from.owner, from.label, kind, value});
  }

  void on_pointer(const Place& place, const Slot& slot, uint64_t value) override {
    const uint32_t block = blocks_.find(value);
    if (block == kNone) return;
    refer(place, Reference::kPointer, value);
    const Trust trust = std::min(place.trust, slot.kind == Slot::kPointer ? Trust::kPointer : Trust::kOwner);
    const Waiting pointer{&types_.table.resolve(slot.type->target), value, place.address, block,
                          slot.kind == Slot::kOwnerOfArray};
    if (trust == Trust::kOwner) return follow(pointer, trust);
    const Claim& claim = claims_[block];
    if (claim.trust <= trust && (claim.type != pointer.target || claim.trust < trust))
      waiting(trust).push_back(pointer);
  }

  void follow(const Waiting& pointer, Trust trust) {
    const Block& block = blocks_[pointer.block];
    Type& target = *pointer.target;
    const bool fits = pointer.value == block.address && !pointer.is_to_array && target.can_name_block() &&
                      (target.kind == Type::kRecord || target.kind == Type::kUnion) &&
                      !target.is_polymorphic && fit_.fits(block, target);
    // The vtable may be that of the first member.
    if (!(fits && target.begins_with_vtable) && claim_by_vtable(pointer.block, trust)) return;
    if (fits) return claim_objects(pointer.block, {&target}, trust);
    if (target.can_name_block() && claims_[pointer.block].trust <= Trust::kGuess)
      waiting(Trust::kGuess).push_back(pointer);
  }

  void guess(const Waiting& pointer) {
    const Block& block = blocks_[pointer.block];
    const Claim& claim = claims_[pointer.block];
    const uint64_t offset = pointer.value - block.address;
    if (claim.trust > Trust::kGuess ||
        (claim.type != nullptr && types_.table.has_at(*claim.type, offset, *pointer.target)))
      return;
    // A block with a vtable has its class's name, which is better than a guess.
    if (!pointer.target->begins_with_vtable && !types_.vtables().class_of(block).empty()) return;
    const Reading reading = fit_.guess(block, *pointer.target, offset, pointer.address, pointer.is_to_array);
    if (reading.type != nullptr && (!reading.type->is_polymorphic || reading.offset != 0))
      claim_objects(pointer.block, reading, Trust::kGuess);
  }

  bool claim_by_vtable(uint32_t block, Trust trust) {
    const WholeObject object = object_with_vtable(blocks_[block].address);
    if (object.type == nullptr || !request_fits(heap_, object.offset + object.type->size, blocks_[block]))
      return false;
    claim_objects(block, {object.type, object.offset}, trust);
    return true;
  }

  void raise_least_trust(uint32_t block, Trust trust) {
    verdicts_.least_trust[block] = trust;
    verdicts_.have_changed = true;
  }

  // Returns whether the block is now `claim`'s, and was not before.
  bool take(uint32_t block, const Claim& claim) {
    Claim& earlier = claims_[block];
    if (claim.trust < std::max(earlier.trust, verdicts_.least_trust[block])) return false;
    if (earlier.trust != Trust::kNone) {
      const bool are_alike = earlier.form == claim.form && claim.form != Form::kStorage;
      if (are_alike && types_.table.has_at(*earlier.type, 0, *claim.type)) {
        earlier.trust = claim.trust;
        return false;
      }
      if (claim.trust == earlier.trust) {
        note_rival(block, claim, are_alike);
        return false;
      }
      raise_least_trust(block, claim.trust);
    }
    earlier = claim;
    return true;
  }

  void note_rival(uint32_t block, const Claim& rival, bool are_alike) {
    if (are_alike && rival.form == Form::kObject &&
        types_.table.has_at(*rival.type, 0, *claims_[block].type)) {
      verdicts_.wider_types[block] = rival.type;
      verdicts_.have_changed = true;
    } else if (rival.trust != Trust::kOwner) {
      raise_least_trust(block, static_cast<Trust>(static_cast<int>(rival.trust) + 1));
    }
  }

  void claim_objects(uint32_t block, Reading reading, Trust trust) {
    if (const auto wider = verdicts_.wider_types.find(block);
        wider != verdicts_.wider_types.end() && trust < Trust::kOwner)
      reading = {wider->second};
    Type& type = *reading.type;
    const Form form = reading.is_array ? Form::kArray : Form::kObject;
    if (!take(block, {&type, trust, form})) return;
    const auto [start, size] = blocks_[block];
    result_.blocks[block] = {name_of(type, form, start + reading.offset)};

    const Place place{start + reading.offset, block, reading.is_array ? Labels::kElement : Labels::kEmpty,
                      reading.is_array ? Trust::kUnsure : Trust::kOwner};
    add(place, type, reading.count);
    if (trust == Trust::kGuess) scan_numbers(place, type, reading.count);
    const uint64_t end = place.address + reading.count * type.size;
    const Member* flexible = reading.is_array ? nullptr : type.flexible_member();
    if (flexible == nullptr) {
      // Behind a plain pointer, what looks like the allocator's rounding may be the rest of a larger struct.
      if (trust < Trust::kOwner) scan({end, block, Labels::kEmpty, Trust::kNone}, start + size, start);
      return;
    }
    Type& element = types_.table.resolve(flexible->type->target);
    const Label label =
        types_.layouts.labels.join(types_.layouts.label_of(type, *flexible), Labels::kElement);
    const Place rest{place.address + flexible->offset + flexible->type->size, block, label, Trust::kUnsure};
    const uint64_t count = (start + size - rest.address) / element.size;
    add(rest, element, count);
    scan_numbers(rest, element, count);
  }

  // A class with a vtable keeps the name that it has without DWARF.
  uint32_t name_of(Type& type, Form form, uint64_t address) {
    const auto [entry, added] = names_.try_emplace({&type, form}, result_.names.size());
    if (!added) return entry->second;
    std::string name = type.is_polymorphic && !type.is_library
                           ? types_.vtables().class_of_vtable(memory_.word(address))
                           : "";
    if (name.empty())
      name = types_.table.name_of(form == Form::kObject ? types_.layouts.unwrapped(type) : type);
    result_.names.push_back(form == Form::kArray ? name + "[]" : name);
    return entry->second;
  }

  bool accepts(const Block& storage) override {
    const uint32_t block = blocks_.starting_at(storage.address);
    return block != kNone && blocks_[block].size >= storage.size && claims_[block].trust < Trust::kOwner;
  }

  void take_storage(uint32_t block, Type& type, uint32_t home) {
    if (claims_[block].trust != Trust::kNone) raise_least_trust(block, Trust::kOwner);
    claims_[block] = {&type, Trust::kOwner, Form::kStorage};
    result_.blocks[block] = {name_of(type, Form::kStorage, 0), home};
  }

  bool on_container(const Place& place, Type& type, const Contents& contents) override {
    const uint32_t home = blocks_.find(contents.storage.front().address);
    for (const Block& storage : contents.storage) take_storage(blocks_.find(storage.address), type, home);
    refer(place, Reference::kStorage, blocks_[home].address);
    if (contents.unused > 0) result_.unused.emplace_back(home, contents.unused);
    return contents.entries <= kMostElementsOfContainer && result_.elements.size() < kMostElements;
  }

  uint32_t on_element(const Place& place, Type& type) override {
    const uint32_t block = blocks_.find(place.address);
    if (block == kNone) return place.owner;
    refer(place, Reference::kPointer, place.address);
    result_.elements.push_back(
        {place.address, type.size, name_of(type, Form::kObject, place.address), block});
    return first_element_ + result_.elements.size() - 1;
  }

  void on_shared(const Place& place, Type& pointer_type, const SharedPointer& pointer) override {
    const uint32_t counts = blocks_.starting_at(pointer.counts);
    if (counts == kNone) return on_words(place, pointer_type.size);
    if (pointer.has_expired) {  // the weak pointers alone keep the memory
      if (claims_[counts].trust == Trust::kNone) {
        take_storage(counts, pointer_type, counts);
        result_.unused.emplace_back(counts, blocks_[counts].size);
      }
      return refer(place, Reference::kStorage, pointer.counts);
    }
    const auto kind = pointer.is_weak ? Reference::kWeak : Reference::kPointer;
    const Trust trust = place.trust;
    const uint32_t object = blocks_.find(pointer.object);
    if (object != kNone && object != counts) {
      refer(place, kind, pointer.object);
      if (pointer.type != nullptr) follow({pointer.type, pointer.object, 0, object, false}, trust);
      if (count_with(object, counts, pointer_type)) return;
    }
    refer(place, kind, pointer.counts);
    const uint64_t offset = pointer.object - pointer.counts;
    if (!claim_by_vtable(counts, trust) && object == counts && pointer.type != nullptr &&
        pointer.type->kind != Type::kUnknown &&
        request_fits(heap_, offset + pointer.type->size, blocks_[counts])) {
      claim_objects(counts, {pointer.type, offset}, trust);
    }
  }

  // Counts that have a block of their own are taken as a part of the object that they point to.
  bool count_with(uint32_t object, uint32_t counts, Type& pointer_type) {
    if (claims_[counts].trust != Trust::kNone) return result_.blocks[counts].home == object;
    const auto [start, size] = blocks_[counts];
    const auto points_to_object = [&](uint64_t address) {
      return blocks_.find(memory_.word(address)) == object;
    };
    if (object_with_vtable(start).offset != 0 || size > 8 * kWord ||
        (!points_to_object(start + 2 * kWord) && !points_to_object(start + 3 * kWord))) {
      return false;
    }
    take_storage(counts, pointer_type, object);
    scan({start, counts, types_.layouts.labels.of("deleter"), Trust::kNone}, start + size, start);
    return true;
  }

  void on_words(const Place& place, uint64_t size) override {
    scan(place, place.address + size, place.address);
  }

  void add_word(Place place, uint64_t value, uint64_t offset) {
    const uint32_t target = blocks_.find(value);
    if (target == kNone) return;
    const uint32_t own = blocks_.find(place.address);
    if (own != kNone && glibc::is_leftover_link(memory_, heap_, blocks_[own], place.address, blocks_[target]))
      return;
    if (place.label == Labels::kEmpty)
      place.label =
          offset < kFieldBytes ? types_.layouts.labels.of(fmt::format("+{}", offset)) : Labels::kElement;
    refer(place, Reference::kWord, value);
  }

  void scan(const Place& from, uint64_t end, uint64_t base) {
    memory_.for_each_word({from.address, end}, [&](uint64_t address, uint64_t value) {
      add_word({address, from.owner, from.label, from.trust}, value, address - base);
    });
  }

  // Where the type itself is in doubt, what it takes for a number may be a pointer after all.
  void scan_numbers(const Place& from, Type& type, uint64_t count) {
    const std::vector<Slot>& slots = types_.layouts.slots_of(type);
    memory_.for_each_word(
        {from.address, from.address + count * type.size}, [&](uint64_t address, uint64_t value) {
          const uint64_t offset = (address - from.address) % type.size;
          const auto covers = [&](const Slot& slot) { return offset - slot.offset < size_of(slot); };
          if (value != 0 && std::ranges::none_of(slots, covers))
            add_word({address, from.owner, from.label, from.trust}, value, offset);
        });
  }

  const Heap& heap_;
  const Blocks& blocks_;
  BlockFit fit_;
  Verdicts& verdicts_;
  std::vector<Claim> claims_;
  std::array<std::vector<Waiting>, static_cast<size_t>(Trust::kOwner)> waiting_;
  absl::flat_hash_map<std::pair<Type*, Form>, uint32_t> names_;
  uint32_t first_element_ = 0;
  TypedHeap result_;
};

}  // namespace

TypedHeap type_blocks(const MemoryCopy& memory, const Heap& heap, const std::vector<Root>& roots,
                      ProgramTypes& types) {
  if (types.is_empty()) return {};
  Verdicts verdicts{std::vector(heap.blocks.size(), Trust::kNone), {}};
  for (int walks = 1;; ++walks) {
    TypedHeap typed = BlockTyper(memory, heap, types, verdicts).walk(roots);
    if (!std::exchange(verdicts.have_changed, false) || walks == kMostWalks) return typed;
  }
}

}  // namespace gyre::heap
