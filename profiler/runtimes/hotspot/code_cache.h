#pragma once

#include <atomic>

#include "profiler/runtimes/hotspot/layout.h"

namespace gyre::runtimes::hotspot {

// A piece of generated code: a compiled method, which HotSpot calls an nmethod, or a stub.
struct Blob {
  uintptr_t address;
  uintptr_t code;
  uintptr_t end;
  uintptr_t name;
  uintptr_t frame_size;  // in bytes, with the return address. 0 for a stub that has no fixed frame
  intptr_t complete_at;  // the offset in its code at which the prologue ends
  // These are 0 for a stub.
  uintptr_t method;
  uintptr_t own_stubs;  // where its own code ends
  uint32_t compile_id;  // which no other method of this JVM ever has
  uint8_t tier;
};

// Where a JVM has its generated code. What has once been committed of it stays mapped, so it needs no probes.
class CodeCache {
 public:
  // False until the JVM has made its interpreter.
  bool read(const Layout& layout, Range module, Memory& memory);

  bool contains(uintptr_t address) const { return all_.contains(address); }
  bool is_interpreter(uintptr_t address) const { return interpreter_.contains(address); }
  // Whether it is where Java code returns to the native code that has called it.
  bool is_call_stub(uintptr_t address) const { return address == call_stub_return_; }

  // `address` may be anything, and the blob may be freed meanwhile.
  std::optional<Blob> blob_at(uintptr_t address, Memory& memory) const;

 private:
  struct Heap {
    Range reserved;
    uintptr_t high_variable;  // has the end of what is committed
    uintptr_t segment_map;
    uint8_t segment_shift;
    mutable std::atomic<size_t> readable_segments;  // in the map, as far as is known
  };

  static bool is_map_readable(const Heap& heap, size_t segment, Memory& memory);
  bool is_named_as_method(uintptr_t name, Memory& memory) const;

  const Layout* layout_;
  Range module_;
  Heap heaps_[4];
  size_t heap_count_;
  Range all_;
  Range interpreter_;
  uintptr_t call_stub_return_;
  mutable std::atomic<uintptr_t> method_name_;
};

}  // namespace gyre::runtimes::hotspot
