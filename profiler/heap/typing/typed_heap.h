#pragma once

#include <deque>

#include "profiler/heap/typing/roots.h"

namespace gyre::heap {

// The blocks that have a type, and all that leads out of them and out of the roots' variables.
struct TypedHeap {
  struct Typing {
    uint32_t name = kNone;  // an index of `names`
    uint32_t home = kNone;  // the block that this one is counted with, such as a list's first node
  };

  // A class of the program's own in a container's storage, which is an object by itself.
  struct Element {
    uint64_t address;
    uint64_t size;
    uint32_t name;
    uint32_t block;
  };

  struct Reference {
    enum Kind : uint32_t {
      kPointer,
      kWeak,
      kStorage,  // to the block, though an element may lie at that address
      kWord,     // it may be a number
    };

    uint32_t owner;  // the blocks are numbered first, then the roots, then the elements
    Label label : 30;
    Kind kind : 2;
    uint64_t value;
  };

  std::vector<std::string> names;
  std::vector<Typing> blocks;  // empty if the program has no DWARF
  std::vector<Element> elements;
  std::vector<std::pair<uint32_t, uint64_t>>
      unused;  // blocks, and the bytes that their containers do not use
  std::deque<Reference> references;
};

// Follows typed pointers from the roots' variables and from the objects that have a vtable.
TypedHeap type_blocks(const MemoryCopy& memory, const Heap& heap, const std::vector<Root>& roots,
                      ProgramTypes& types);

}  // namespace gyre::heap
