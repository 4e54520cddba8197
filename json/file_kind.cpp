#include "json/file_kind.h"

#include <algorithm>
#include <cctype>
#include <string>

namespace gyre::gecko {
namespace {

using namespace std::string_view_literals;

struct Sign {
  std::string_view text;
  std::string_view kind;
};

constexpr std::string_view kChromeTrace = "a Chrome trace";
constexpr std::string_view kUtf16 = "UTF-16 text (save it as UTF-8)";

constexpr Sign kMagicNumbers[] = {
    {"PERFILE2", "a perf.data file (convert it with `perf script report gecko --save-only FILE`)"},
    {"\177ELF", "an ELF program, library or core dump"},
    {"SIMPLEPERF", "a simpleperf trace"},
    {"FLR\0"sv, "a Java Flight Recorder file"},
    {"JAVA PROFILE", "a Java heap dump"},
    {"# callgrind format", "a Callgrind profile"},
    {"\xdc\xdfJSLB", "a JsonSlabs container (open it in Firefox Profiler, and download it as JSON)"},
    {"PK\3\4", "a zip archive (unpack it)"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd (unpack it)"},
    {"\3757zXZ", "compressed with xz (unpack it)"},
    {"BZh", "compressed with bzip2 (unpack it)"},
    {"\x1f\x8b", "compressed with gzip twice (unpack it)"},
    {"\xff\xfe", kUtf16},
    {"\xfe\xff", kUtf16},
    {"\x89PNG", "a PNG image"},
    {"<", "an SVG, HTML or XML document"},
};

constexpr Sign kKeys[] = {
    {"snapshot", "a V8 heap snapshot (read it with `gyre heap summary`)"},
    {"edges", "a V8 heap snapshot (read it with `gyre heap summary`)"},
    {"traceEvents", kChromeTrace},
    {"profiles", "a speedscope profile"},
    {"dhatFileVersion", "a DHAT profile"},
    {"profileJSON", "a profile from Cleopatra, the forerunner of Firefox Profiler"},
};

std::string_view kind_by_head(std::string_view head) {
  for (const Sign& magic : kMagicNumbers) {
    if (head.starts_with(magic.text)) return magic.kind;
  }
  const size_t first = head.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos || head[first] == '{') return "";
  if (std::ranges::any_of(head, [](unsigned char byte) { return byte < '\t'; })) return "binary data";
  if (head.find("\"meta\"") != std::string_view::npos) return "JSON with other text before it";
  if (head[first] == '[') return head.find("\"ph\"") != std::string_view::npos ? kChromeTrace : "a JSON list";
  const bool perf_script =
      head.find(":\n\t") != std::string_view::npos || head.find(": \n\t") != std::string_view::npos;
  return perf_script ? "the text of `perf script` (use `perf script report gecko`)" : "plain text";
}

}  // namespace

std::string_view kind_of_v8_profile(std::string_view key, std::string_view head) {
  constexpr std::string_view kCpuProfile = "a V8 CPU profile (.cpuprofile)";
  if (key == "head") {
    const bool has_sizes = head.find("\"selfSize\"") != std::string_view::npos;
    return has_sizes ? "a V8 sampling heap profile (.heapprofile)" : kCpuProfile;
  }
  if (key != "nodes") return key == "timeDeltas" ? kCpuProfile : "";
  // A heap snapshot's nodes are numbers, and a CPU profile's are objects.
  std::string compact(head);
  std::erase_if(compact, [](unsigned char byte) { return std::isspace(byte) != 0; });
  return compact.find("\"nodes\":[{") != std::string::npos ? kCpuProfile : "";
}

void refuse_other_kinds(json::JsonInput& input, const char* ending) {
  const auto refuse = [&input, ending](std::string_view kind) {
    if (!kind.empty()) fail("{} is {}{}", input.name(), kind, ending);
  };
  refuse(kind_by_head(input.head()));
  input.check_top_level_key = [refuse, head = std::string(input.head())](std::string_view key) {
    const auto* found = std::ranges::find(kKeys, key, &Sign::text);
    refuse(found == std::end(kKeys) ? kind_of_v8_profile(key, head) : found->kind);
  };
}

}  // namespace gyre::gecko
