#pragma once

#include "profiler/runtimes/common/function_text.h"

namespace gyre::runtimes::ruby {

// The start of an rb_iseq_constant_body, up to its location.
struct Body {
  uint32_t type, word_count;
  uintptr_t words;
  uint64_t parameters[6];
  uintptr_t path, base_label, label;
  uint64_t first_line;
};

// Reads the names and lines of instruction sequences.
class Objects {
 public:
  // `version` is as in a Recognition.
  Objects(uint16_t version, Memory& memory) : is_3_1_(version == 0x301), memory_(memory) {}

  // Empty unless its strings are strings.
  std::optional<Function> function_of(const Body& body, Workspace& room) const;
  // 0 if it is not known. `position` counts words.
  uint32_t line_at(uintptr_t body_address, size_t position) const;

 private:
  bool add_string(uintptr_t string, FunctionText& text) const;
  size_t rank_of(uintptr_t table, size_t position) const;

  const bool is_3_1_;
  Memory& memory_;
};

}  // namespace gyre::runtimes::ruby
