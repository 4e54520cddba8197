#include "profiler/runtimes/python/python.h"

#include <algorithm>

#include "profiler/runtimes/python/interpreter.h"

namespace gyre::runtimes::python {
namespace {

// In the form of PY_VERSION_HEX, or 0. Versions before 3.11 do not export their number, so they are told
// apart by a function that each was the first to have.
uint32_t version_of(const Host& host, Memory& memory) {
  uint32_t version = 0;
  if (const auto number = host.find("Py_Version")) return memory.read(number->start, version) ? version : 0;
  if (host.find("PyIter_Send")) return 0x030a00f0;
  return host.find("PyCMethod_New") ? 0x030900f0 : 0;
}

std::optional<Recognition> recognise(Host& host, Memory& memory) {
  const auto loop = host.find("_PyEval_EvalFrameDefault");
  if (!loop) return std::nullopt;
  const uint32_t version = version_of(host, memory);
  Recognition found{.version = static_cast<uint16_t>(version >> 16)};
  const auto state = host.find("_PyRuntime");
  // Before 3.13, a build with Py_TRACE_REFS has two more words in every object.
  if (!state || (version < 0x030d0000 && host.find("_Py_ForgetReference"))) return found;
  const std::optional<Layout> layout = find_layout(version, state->start, memory);
  if (!layout) return found;
  found.runtime = host.make<Interpreter, Interpreter::Caches>(*layout, Places{host.module(), *loop, *state});
  return found;
}

// These are worth seeing, since their time is not caused by the Python line that happens to run.
constexpr std::string_view kShown[] = {"main", "gc_collect_main", "_PyGC_Collect", "collect"};

// What lies between two Python frames, in a program that has the interpreter linked in.
constexpr std::string_view kPlumbingPrefixes[] = {
    "Py",           "_Py",       "_TAIL_CALL_", "cfunction_", "method_",     "slot_",     "gen_send",
    "gen_iternext", "function_", "call_",       "do_call",    "vectorcall_", "run_eval_", "run_mod",
    "pyrun_",       "type_call", "builtin_ex",  "pymain_",    "take_gil",    "drop_gil"};

bool folds(std::string_view module_name, std::string_view function) {
  function = {function.data(), std::min(function.find_first_of(". "), function.size())};  // as in "f.cold"
  if (std::ranges::count(kShown, function) > 0) return false;
  if (function.empty() || module_name.starts_with("python") || module_name.starts_with("libpython"))
    return true;
  return std::ranges::any_of(kPlumbingPrefixes,
                             [&](std::string_view prefix) { return function.starts_with(prefix); });
}

}  // namespace

// The free-threaded build has mimalloc in place of pymalloc, and that reserves a gigabyte at a time.
constinit const Language kLanguage{
    "Python", recognise, folds, {"_PyEval_EvalFrameDefault", "_Py_MergeZeroLocalRefcount"}};

}  // namespace gyre::runtimes::python
