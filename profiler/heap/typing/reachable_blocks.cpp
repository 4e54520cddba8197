#include "profiler/heap/typing/reachable_blocks.h"

#include "profiler/heap/typing/typed_walk.h"

namespace gyre::heap {
namespace {

constexpr uint64_t kLongestText = 1 << 20;

// The memory that an unknown allocator may have: all that is anonymous and has no other use.
Blocks free_ground(const std::vector<proc::Mapping>& mappings, const Modules& modules,
                   const std::vector<ThreadMemory>& threads, const Heap& known) {
  std::vector<AddressRange> taken = known.territory;
  for (const Block& block : known.blocks.all()) {
    if (block.size >= kPage) taken.push_back({block.address, block.address + block.size});
  }
  for (const auto& module : modules.all()) taken.push_back(module->range());
  for (const ThreadMemory& thread : threads) taken.insert(taken.end(), {thread.stack, thread.locals});
  std::ranges::sort(taken, {}, &AddressRange::start);
  std::vector<Block> ground;
  for (const proc::Mapping& mapping : mappings) {
    if (!is_anonymous(mapping) || !mapping.writable) continue;
    uint64_t start = mapping.start;
    const auto add_until = [&](uint64_t end) {
      if (start < end) ground.push_back({start, end - start});
    };
    for (const AddressRange& range : taken) {
      if (range.start >= mapping.end) break;
      add_until(range.start);
      start = std::max(start, range.end);
    }
    add_until(mapping.end);
  }
  return Blocks(std::move(ground));
}

class Search final : private TypedWalk {
 public:
  Search(const MemoryCopy& memory, ProgramTypes& types, const Blocks& ground)
      : TypedWalk(memory, types), ground_(ground) {}

  // What lies inside another block is a member or an element of it.
  Blocks walk(const std::vector<Root>& roots) {
    for (const Root& root : roots) {
      for (const Variable& variable : root.variables) add(variable, 0, Labels::kEmpty, Trust::kOwner);
    }
    run();
    std::ranges::sort(found_, [](const Block& a, const Block& b) {
      return std::tie(a.address, b.size) < std::tie(b.address, a.size);
    });
    std::vector<Block> blocks;
    for (const Block& block : found_) {
      if (blocks.empty() || block.address >= blocks.back().address + blocks.back().size)
        blocks.push_back(block);
    }
    return Blocks(std::move(blocks));
  }

 private:
  bool lies_on_ground(const Block& block) const {
    const uint32_t index = ground_.find(block.address);
    return index != kNone && block.size > 0 && ground_.find(block.address + block.size - 1) != kNone;
  }

  void add_object(uint64_t start, uint64_t offset, Type& type) {
    const Block block{start, offset + type.size};
    if (start % type.alignment != 0 || !lies_on_ground(block) || !objects_.insert({start, &type}).second)
      return;
    found_.push_back(block);
    add({start + offset, 0, Labels::kEmpty, Trust::kOwner}, type);
  }

  void add_text(uint64_t start) {
    uint64_t size = 1;
    while (size < kLongestText && memory_.number(start + size - 1, 1) != 0) ++size;
    if (lies_on_ground({start, size})) found_.push_back({start, size});
  }

  void follow(uint64_t value, Type& target) {
    if (ground_.find(value) == kNone) return;
    if (target.kind == Type::kByte) return add_text(value);
    if (!target.is_polymorphic) {
      if (target.can_name_block()) add_object(value, 0, target);
      return;
    }
    const uint64_t start = value + types_.vtables().word(memory_.word(value) - 2 * kWord);
    if (const WholeObject whole = object_with_vtable(start); whole.type != nullptr)
      add_object(start, whole.offset, *whole.type);
  }

  void on_pointer(const Place& /*place*/, const Slot& slot, uint64_t value) override {
    follow(value, types_.table.resolve(slot.type->target));
  }

  void on_shared(const Place& /*place*/, Type& /*pointer_type*/, const SharedPointer& pointer) override {
    if (pointer.is_weak) return;
    const WholeObject whole = object_with_vtable(pointer.counts);
    if (whole.type != nullptr) add_object(pointer.counts, whole.offset, *whole.type);
    if (whole.offset != 0 || pointer.type == nullptr) return;
    const uint64_t offset = pointer.object - pointer.counts;
    offset <= place_for(*pointer.type, 2 * kWord) ? add_object(pointer.counts, offset, *pointer.type)
                                                  : follow(pointer.object, *pointer.type);
  }

  void on_words(const Place& /*place*/, uint64_t /*size*/) override {}
  bool accepts(const Block& storage) override {
    return lies_on_ground(storage) && !objects_.contains({storage.address, nullptr});
  }

  bool on_container(const Place& /*place*/, Type& /*type*/, const Contents& contents) override {
    objects_.insert({contents.storage.front().address, nullptr});
    found_.insert(found_.end(), contents.storage.begin(), contents.storage.end());
    return false;
  }

  uint32_t on_element(const Place& place, Type& /*type*/) override { return place.owner; }

  const Blocks& ground_;
  std::vector<Block> found_;
  absl::flat_hash_set<std::pair<uint64_t, Type*>> objects_;  // with a null type, a container's first storage
};

}  // namespace

Heap find_blocks_by_types(const MemoryCopy& memory, const std::vector<proc::Mapping>& mappings,
                          const Modules& modules, const std::vector<ThreadMemory>& threads, const Heap& known,
                          ProgramTypes& types) {
  const Heap ground{free_ground(mappings, modules, threads, known), {}, {}};
  Heap heap{Search(memory, types, ground.blocks)
                .walk(find_roots(memory, mappings, modules, threads, ground, types)),
            {},
            {}};
  for (const Block& part : ground.blocks.all()) {
    const auto first = std::ranges::lower_bound(heap.blocks.all(), part.address, {}, &Block::address);
    if (first != heap.blocks.all().end() && first->address < part.address + part.size)
      heap.territory.push_back({part.address, part.address + part.size});
  }
  heap.has_exact_sizes = heap.is_partial = true;
  return heap;
}

}  // namespace gyre::heap
