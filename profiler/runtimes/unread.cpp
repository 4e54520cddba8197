#include "profiler/runtimes/unread.h"

#include <algorithm>

namespace gyre::runtimes {
namespace {

constexpr std::string_view kForPerl =
    "Perl has no flag that names them; `perl -d:NYTProf` profiles it from within";
constexpr std::string_view kForLuaJit =
    "a LuaJIT built with -DLUAJIT_USE_PERFTOOLS names its traces, and `luajit -jp` profiles it from within";

constexpr UnreadRuntime kUnread[] = {
    {"perl", "Perl", kForPerl, true},
    {"libperl", "Perl", kForPerl, true},
    {"luajit", "LuaJIT", kForLuaJit, true},
    {"libluajit", "LuaJIT", kForLuaJit, true},
    {"libjulia", "Julia", "set ENABLE_JITPROFILING=1"},
    {"libcoreclr", ".NET", "set DOTNET_PerfMapEnabled=1"},
    {"beam", "Erlang", "start it with `+JPperf true`"},
};

}  // namespace

const UnreadRuntime* unread_runtime_in(std::string_view module_name) {
  const std::string_view stem(module_name.data(),
                              std::min(module_name.find_first_of(".-0123456789"), module_name.size()));
  const UnreadRuntime* found = std::ranges::find(kUnread, stem, &UnreadRuntime::module);
  return found == std::end(kUnread) ? nullptr : found;
}

}  // namespace gyre::runtimes
