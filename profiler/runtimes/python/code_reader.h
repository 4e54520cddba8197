#pragma once

#include <atomic>

#include "profiler/runtimes/interface/runtime.h"
#include "profiler/runtimes/python/layout.h"

namespace gyre::runtimes::python {

// What instructions have turned out to be, shared by all threads. Zeroed memory is an empty cache.
//
// A code object may be freed and another made at its address, with its strings at the old addresses too. So
// an entry is used only if the object still has the same serial number or, in versions that have none, the
// same name, file and line table. `check` is a hash of all that and of the entry's own result, so an entry
// that two threads have written at once fails it too, and no lock is needed.
struct CodeCache {
  struct Entry {
    std::atomic<uint64_t> code;
    std::atomic<uint64_t> result;       // the function << 32 | the line
    std::atomic<uint64_t> table_bytes;  // how much of the line table decides the line
    std::atomic<uint64_t> check;
  };
  static constexpr int kIndexBits = 12;

  Entry entries[1 << kIndexBits];
  std::atomic<uintptr_t> code_type;  // the address of PyCode_Type, once a code object has been met
};

// A frame that has been taken from the chain, and has no function and line yet, keeps these in their place.
inline uintptr_t code_of(const Frame& frame) { return frame.scratch[0]; }
inline uintptr_t instruction_of(const Frame& frame) { return frame.scratch[1]; }  // before 3.11, an offset
inline uint32_t copy_index_of(const Frame& frame) { return frame.line; }

// Turns code objects and instructions into functions and lines, for the frames of one walk.
class CodeReader {
 public:
  CodeReader(const Layout& layout, CodeCache& cache, Memory& memory, Names& names, Workspace& room)
      : layout_(layout), cache_(cache), memory_(memory), names_(names), room_(room), epoch_(names.epoch()) {}

  // Sets each frame's function and line, and drops the frames that Python's own tracebacks leave out. All but
  // the first `doubtful` are certainly live, and so keep their code alive. Empty if a frame has no live code.
  std::optional<std::span<Frame>> describe(std::span<Frame> frames, size_t doubtful);

 private:
  // The fields of a code object that tell it from others.
  struct Code {
    uintptr_t name, file, lines;
    uint32_t first_line, serial;
  };

  Code fields_of(const char* object) const;
  bool is_alive(const char* object, uintptr_t type) const;
  uint64_t check_of(const Code& code, uintptr_t instruction, uint64_t result, uint64_t table_bytes);
  uint64_t hash_string(uintptr_t string);
  std::optional<uint64_t> read_and_remember(const Frame& frame, CodeCache::Entry& entry);
  bool is_code_type(uintptr_t type);
  std::optional<uint64_t> offset_of(const Frame& frame);

  const Layout& layout_;
  CodeCache& cache_;
  Memory& memory_;
  Names& names_;
  Workspace& room_;
  const uint64_t epoch_;
  // Most frames have the same file as the one before.
  uintptr_t last_file_ = 0;
  uint64_t last_file_hash_ = 0;
};

}  // namespace gyre::runtimes::python
