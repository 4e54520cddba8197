#pragma once

#include "profiler/runtimes/common/frame_cache.h"
#include "profiler/runtimes/common/function_text.h"
#include "profiler/runtimes/v8/layout.h"

namespace gyre::runtimes::v8 {

// A word that points to an object has its lowest bit set. Any other is a small integer.
inline bool is_object(uintptr_t word) { return word % 8 == 1; }

// Names the functions of one walk. All that it reads may be garbage, or be on the move in a collection.
class FunctionReader {
 public:
  FunctionReader(const Layout& layout, FrameCache& cache, Memory& memory, Names& names, Workspace& room)
      : layout_(layout), cache_(cache), memory_(memory), names_(names), room_(room) {}

  // Its number from Names. Empty unless `word` is a JSFunction.
  std::optional<uint32_t> function_of(uintptr_t word);

 private:
  struct Characters {
    uintptr_t address;
    size_t count;
    size_t width;
  };
  struct Origin {
    uintptr_t name = 0;
    int64_t position = -1;  // in the source
  };

  uintptr_t member(uintptr_t object, int32_t offset) { return memory_.at(object - 1 + offset); }
  int32_t type_of(uintptr_t& object);
  bool is_string(uintptr_t object);
  std::optional<Characters> characters_of(uintptr_t string);
  void add_string(uintptr_t string, FunctionText& text);
  Origin origin_in(uintptr_t scope);
  uint32_t line_at(uintptr_t script, int64_t position);
  uint32_t count_lines(const Characters& source, size_t from, size_t to);

  const Layout& layout_;
  FrameCache& cache_;
  Memory& memory_;
  Names& names_;
  Workspace& room_;
};

}  // namespace gyre::runtimes::v8
