#pragma once

#include <atomic>

#include "profiler/runtimes/interface/runtime.h"
#include "profiler/runtimes/python/layout.h"

namespace gyre::runtimes::python {

// What instructions have turned out to be, shared by all threads. Zeroed memory is an empty cache.
//
// A code object may be freed and another made at its address, with its strings at the old addresses too. So
// an entry is used only if the object still has the same serial number, or in versions that have none, the
// same name, file and line table, byte for byte by their hash.
struct CodeCache {
  // A sequence lock guards each entry. Nobody waits for it: a reader or writer that meets a writer gives up.
  struct Entry {
    std::atomic<uint64_t> sequence;
    std::atomic<uint64_t> code;
    std::atomic<uint64_t> fields;  // a hash of the code object's fields, and of the instruction
    std::atomic<uint64_t> text;    // a hash of its strings
    std::atomic<uint64_t> table_bytes;
    std::atomic<uint64_t> result;
  };
  static constexpr int kIndexBits = 12;

  Entry entries[1 << kIndexBits];
};

// Turns a code object and an instruction into a function and a line, for the frames of one walk.
class CodeReader {
 public:
  // The function of a frame that Python's own tracebacks leave out.
  static constexpr uint32_t kHidden = Names::kFirstTemporary - 1;

  struct Position {
    uintptr_t code;
    uintptr_t instruction;  // an address, or before 3.11 an offset
    uint32_t copy_index;
  };

  CodeReader(const Layout& layout, CodeCache& cache, Memory& memory, Names& names, Workspace& room)
      : layout_(layout), cache_(cache), memory_(memory), names_(names), room_(room), epoch_(names.epoch()) {}

  // Sets the frame's function and line. False if `position.code` is no live code object. `is_held` says that
  // it comes from a frame that is certainly live, and so keeps it alive.
  bool describe(const Position& position, bool is_held, Frame& frame);

 private:
  struct Code {
    uintptr_t type, name, file, lines, copies;
    uint64_t size;  // in instructions
    uint32_t first_line, serial;
  };

  bool load(const char* object, Code& code) const;
  uint64_t hash_fields(const Code& code, uintptr_t instruction) const;
  uint64_t hash_text(const Code& code, uint64_t table_bytes);
  uint64_t hash_string(uintptr_t string);
  bool read_and_remember(const Position& position, CodeCache::Entry& entry, Frame& frame);
  bool is_code_type(uintptr_t type);
  std::optional<uint64_t> offset_of(const Position& position, const Code& code);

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
