#pragma once

#include <rapidjson/fwd.h>

#include <cstdlib>
#include <new>

namespace gyre::json {

// RapidJSON's Allocator concept. RapidJSON never checks what an allocator returns, so with its default one a
// lack of memory is a segmentation fault. This one throws std::bad_alloc.
struct CheckedAllocator {
  static constexpr bool kNeedFree = true;

  void* Malloc(size_t size) { return Realloc(nullptr, 0, size); }
  void* Realloc(void* block, size_t /*old_size*/, size_t size) {
    void* moved = std::realloc(block, size == 0 ? 1 : size);
    if (moved == nullptr) throw std::bad_alloc();
    return moved;
  }
  static void Free(void* block) { std::free(block); }
};

// Use these in place of RapidJSON's types of the same names.
using PoolAllocator = rapidjson::MemoryPoolAllocator<CheckedAllocator>;
using Value = rapidjson::GenericValue<rapidjson::UTF8<char>, PoolAllocator>;
using Document = rapidjson::GenericDocument<rapidjson::UTF8<char>, PoolAllocator, CheckedAllocator>;
using Reader = rapidjson::GenericReader<rapidjson::UTF8<char>, rapidjson::UTF8<char>, CheckedAllocator>;
using StringBuffer = rapidjson::GenericStringBuffer<rapidjson::UTF8<char>, CheckedAllocator>;

}  // namespace gyre::json
