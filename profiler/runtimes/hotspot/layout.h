#pragma once

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes::hotspot {

// A member of one of HotSpot's classes, or a static variable, as gHotSpotVMStructs describes it.
struct Field {
  uintptr_t place = 0;  // an offset, or a static variable's address
  uint8_t size = 0;     // 0 if this version lacks it

  explicit operator bool() const { return size != 0; }
  // Numbers are taken as unsigned. `object` must have been viewed.
  uintptr_t in(const char* object) const {
    return size == 8   ? field(object, place)
           : size == 4 ? field<uint32_t>(object, place)
           : size == 2 ? field<uint16_t>(object, place)
                       : field<uint8_t>(object, place);
  }
  // 0 if it cannot be read.
  uintptr_t of(uintptr_t object, Memory& memory) const {
    const char* bytes = size == 0 ? nullptr : memory.view(object + place, size);
    return bytes == nullptr ? 0 : Field{0, size}.in(bytes);
  }
};

struct Layout {
  Field version, heaps, collected_heap, collections, interpreter, call_stub_return;
  Field array_length, array_data, queue_buffer, queue_limit;
  Field heap_memory, heap_segment_map, heap_segment_shift, space_low, space_high, space_end, block_used;
  Field blob_name, blob_size, frame_size, frame_complete, code_begin, code_offset, data_offset, mutable_data,
      relocation_size;
  Field method, compile_id, tier, stub_offset, original_pc, immutable_data, scopes_begin, scopes_offset,
      places_offset, dependencies_offset, metadata_offset;
  Field const_method, constants, name_index, code_size, flags, holder, source_index, class_name,
      symbol_length, symbol_body;
  size_t const_method_size, pool_size, block_header_size;
};

// Where the module has the two tables. The layout of their own entries is in variables that it exports too.
struct Tables {
  uintptr_t fields, types;
  uintptr_t field_stride, field_owner, field_name, field_type, field_is_static, field_offset, field_address;
  uintptr_t type_stride, type_name, type_size;
};

std::optional<Tables> find_tables(const Host& host);

// False if anything that is needed is missing, as it is until the JVM has started.
bool read_layout(const Tables& tables, Memory& memory, Layout& layout);

}  // namespace gyre::runtimes::hotspot
