#include "profiler/runtimes/v8/layout.h"

#include <algorithm>

namespace gyre::runtimes::v8 {
namespace {

// A variable's name has the type of its member, and so changes with that.
struct Wanted {
  int32_t Layout::*field;
  const char* symbols[3];
};

constexpr Wanted kWanted[] = {
    {&Layout::function_in_frame, {"v8dbg_off_fp_function"}},
    {&Layout::context_in_frame, {"v8dbg_off_fp_context"}},
    {&Layout::type_in_map, {"v8dbg_class_Map__instance_type__uint16_t"}},
    {&Layout::function_type, {"v8dbg_type_JSFunction__JS_FUNCTION_TYPE"}},
    {&Layout::shared_type, {"v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"}},
    {&Layout::scope_type, {"v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE"}},
    {&Layout::script_type, {"v8dbg_type_Script__SCRIPT_TYPE"}},
    {&Layout::first_nonstring_type, {"v8dbg_FirstNonstringType"}},
    {&Layout::shared_in_function, {"v8dbg_class_JSFunction__shared__SharedFunctionInfo"}},
    {&Layout::name_in_shared,
     {"v8dbg_class_SharedFunctionInfo__name_or_scope_info__Object",
      "v8dbg_class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
      "v8dbg_class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_"}},
    {&Layout::script_in_shared,
     {"v8dbg_class_SharedFunctionInfo__script_or_debug_info__HeapObject",
      "v8dbg_class_SharedFunctionInfo__script__Tagged_HeapObject_"}},
    {&Layout::name_in_script, {"v8dbg_class_Script__name__Object"}},
    {&Layout::source_in_script, {"v8dbg_class_Script__source__Object"}},
    {&Layout::local_count_index, {"v8dbg_scopeinfo_idx_ncontextlocals"}},
    {&Layout::first_local_index, {"v8dbg_scopeinfo_idx_first_vars"}},
    {&Layout::string_length, {"v8dbg_class_String__length__int32_t"}},
    {&Layout::string_characters, {"v8dbg_class_SeqOneByteString__chars__char"}},
    {&Layout::first_in_cons, {"v8dbg_class_ConsString__first__String"}},
    {&Layout::second_in_cons, {"v8dbg_class_ConsString__second__String"}},
    {&Layout::actual_in_thin, {"v8dbg_class_ThinString__actual__String"}},
    {&Layout::resource_in_external, {"v8dbg_class_ExternalString__resource__Object"}},
};

}  // namespace

std::optional<Layout> find_layout(const Host& host, Memory& memory) {
  const auto read = [&](const char* symbol, int32_t& value) {
    const auto variable = symbol == nullptr ? std::nullopt : host.find(symbol);
    return variable && memory.read(variable->start, value);
  };
  if (int32_t shift = 0; !read("v8dbg_SmiShiftSize", shift) || shift != 31) return std::nullopt;
  Layout layout{};
  for (const Wanted& wanted : kWanted) {
    if (std::ranges::none_of(wanted.symbols,
                             [&](const char* symbol) { return read(symbol, layout.*wanted.field); }))
      return std::nullopt;
  }
  return layout;
}

}  // namespace gyre::runtimes::v8
