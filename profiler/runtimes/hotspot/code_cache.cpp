#include "profiler/runtimes/hotspot/code_cache.h"

#include <algorithm>

namespace gyre::runtimes::hotspot {
namespace {

constexpr uint8_t kFreeSegment = 0xff;
constexpr size_t kLargestHeader = 400;  // of a block and its nmethod
constexpr uintptr_t kLargestFrame = 1 << 20;

}  // namespace

bool CodeCache::read(const Layout& layout, Range module, Memory& memory) {
  layout_ = &layout;
  module_ = module;
  const uintptr_t list = layout.heaps.of(0, memory);
  heap_count_ = std::min(layout.array_length.of(list, memory), std::size(heaps_));
  all_ = {UINTPTR_MAX, 0};
  for (size_t index = 0; index < heap_count_; ++index) {
    const uintptr_t heap = memory.at(layout.array_data.of(list, memory) + index * sizeof(uintptr_t));
    const uintptr_t space = heap + layout.heap_memory.place;
    const Range reserved{layout.space_low.of(space, memory), layout.space_end.of(space, memory)};
    heaps_[index].reserved = reserved;
    heaps_[index].high_variable = space + layout.space_high.place;
    heaps_[index].segment_map = layout.space_low.of(heap + layout.heap_segment_map.place, memory);
    heaps_[index].segment_shift = layout.heap_segment_shift.of(heap, memory) % 32;
    if (reserved.start == 0 || layout.space_high.of(space, memory) == 0) return false;
    all_ = {std::min(all_.start, reserved.start), std::max(all_.end, reserved.end)};
  }
  const uintptr_t queue = layout.interpreter.of(0, memory);
  interpreter_.start = layout.queue_buffer.of(queue, memory);
  interpreter_.end = interpreter_.start + layout.queue_limit.of(queue, memory);
  call_stub_return_ = layout.call_stub_return.of(0, memory);
  const Field furthest = std::max({layout.method, layout.compile_id, layout.tier, layout.stub_offset},
                                  [](Field a, Field b) { return a.place < b.place; });
  return heap_count_ > 0 && all_.start != 0 && contains(interpreter_.start) && contains(call_stub_return_) &&
         layout.block_header_size + furthest.place + furthest.size <= kLargestHeader;
}

// The name is "nmethod" or "native nmethod".
bool CodeCache::is_named_as_method(uintptr_t name, Memory& memory) const {
  if (name == method_name_.load(std::memory_order_relaxed)) return name != 0;
  const char* text = module_.contains(name) ? memory.view(name, 8) : nullptr;
  if (text != nullptr && std::memcmp(text, "nmethod", 8) == 0)
    method_name_.store(name, std::memory_order_relaxed);
  return text != nullptr && (std::memcmp(text, "nmethod", 8) == 0 || std::memcmp(text, "native n", 8) == 0);
}

// A heap has a byte for each of its segments, which says how far to go back towards the start of the block.
std::optional<Blob> CodeCache::blob_at(uintptr_t address, Memory& memory) const {
  const Heap* heap = std::find_if(heaps_, heaps_ + heap_count_,
                                  [&](const Heap& each) { return each.reserved.contains(address); });
  const char* high =
      heap == heaps_ + heap_count_ ? nullptr : memory.view_held(heap->high_variable, sizeof(uintptr_t));
  if (high == nullptr) return std::nullopt;
  const uintptr_t end = field(high, 0);
  if (address >= end) return std::nullopt;
  size_t segment = (address - heap->reserved.start) >> heap->segment_shift;
  if (!is_map_readable(*heap, segment, memory)) return std::nullopt;
  for (uint8_t step = 1; step != 0; segment -= step) {
    const char* entry = memory.view_held(heap->segment_map + segment, 1);
    step = entry == nullptr ? kFreeSegment : *entry;
    if (step == kFreeSegment || step > segment) return std::nullopt;
  }
  const Layout& at = *layout_;
  const uintptr_t block = heap->reserved.start + (segment << heap->segment_shift);
  const char* header = block + kLargestHeader <= end ? memory.view_held(block, kLargestHeader) : nullptr;
  if (header == nullptr || at.block_used.in(header) == 0) return std::nullopt;
  header += at.block_header_size;
  Blob blob{};
  blob.address = block + at.block_header_size;
  blob.code = at.code_begin ? at.code_begin.in(header) : blob.address + at.code_offset.in(header);
  blob.end = blob.address + at.blob_size.in(header);
  blob.name = at.blob_name.in(header);
  blob.frame_size = at.frame_size.in(header) * sizeof(uintptr_t);
  if (blob.frame_size > kLargestFrame) blob.frame_size = 0;
  blob.complete_at = static_cast<int16_t>(at.frame_complete.in(header));
  if (blob.code < blob.address || address < blob.code || address >= blob.end || blob.end > end)
    return std::nullopt;
  Blob as_method = blob;
  as_method.method = at.method.in(header);
  as_method.own_stubs = blob.address + at.stub_offset.in(header);
  as_method.compile_id = at.compile_id.in(header);
  as_method.tier = at.tier.in(header);
  return is_named_as_method(blob.name, memory) ? as_method : blob;
}

// The heap grows before its map does.
bool CodeCache::is_map_readable(const Heap& heap, size_t segment, Memory& memory) {
  if (segment < heap.readable_segments.load(std::memory_order_relaxed)) return true;
  if (memory.view(heap.segment_map + segment, 1) == nullptr) return false;
  heap.readable_segments.store(segment + 1, std::memory_order_relaxed);
  return true;
}

}  // namespace gyre::runtimes::hotspot
