#pragma once

#include "profiler/runtimes/interface/runtime.h"

namespace gyre::runtimes::v8 {

// Offsets and types, from the variables that V8 exports for debuggers.
struct Layout {
  int32_t function_in_frame, context_in_frame, type_in_map;
  int32_t function_type, shared_type, scope_type, script_type, first_nonstring_type;
  int32_t shared_in_function, name_in_shared, script_in_shared, name_in_script, source_in_script;
  int32_t local_count_index, first_local_index;
  int32_t string_length, string_characters, first_in_cons, second_in_cons, actual_in_thin,
      resource_in_external;
};

// Empty if one is missing, or a small integer is not the upper half of a word.
std::optional<Layout> find_layout(const Host& host, Memory& memory);

}  // namespace gyre::runtimes::v8
