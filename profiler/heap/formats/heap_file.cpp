#include "profiler/heap/formats/heap_file.h"

#include <algorithm>
#include <cctype>

#include "json/v8_snapshot.h"
#include "platform/io/output_file.h"
#include "profiler/heap/formats/binary_input.h"

namespace gyre::heap {
namespace {

bool looks_like_json(std::string_view head) {
  const size_t first = head.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && head[first] == '{';
}

bool looks_like_chunks(std::string_view head) {
  return head.size() >= 4 &&
         std::ranges::all_of(head.substr(0, 4), [](unsigned char letter) { return std::isupper(letter); });
}

}  // namespace

Graph read_heap_file(const std::string& path, uint64_t word_size) {
  json::JsonInput input(path);
  const std::string_view head = input.head();
  if (looks_like_json(head)) return json::read_v8_snapshot(input);
  if (head.front() == 0) {  // the tag of a root
    BinaryInput bytes(input, "Avian dump");
    return read_avian_dump(bytes, word_size);
  }
  if (looks_like_chunks(head)) {
    BinaryInput bytes(input, "Mono snapshot");
    return read_mono_snapshot(bytes);
  }
  fail("{} is not a V8 heap snapshot, an Avian dump or a Mono snapshot", input.name());
}

void write_heap_file(const Graph& graph, const std::string& path) {
  OutputFile file(path);
  json::write_v8_snapshot(graph, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

}  // namespace gyre::heap
