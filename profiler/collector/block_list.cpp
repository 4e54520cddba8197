#include "profiler/collector/block_list.h"

#include <fmt/format.h>

#include <ranges>

#include "platform/io/output_file.h"
#include "profiler/buffer/function_table.h"
#include "profiler/collector/resolver/stack_resolver.h"
#include "profiler/control/block_list.h"

namespace gyre::collector {
namespace {

template <class T>
std::string_view bytes_of(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

UniqueFd file_of(std::initializer_list<std::string_view> parts) {
  return write_to_memory("the list of blocks", [&](OutputFile& file) {
    for (const std::string_view part : parts) file.write(part);
  });
}

}  // namespace

UniqueFd write_blocks(const Allocations& listed) {
  std::vector<control::ListedBlock> blocks;
  blocks.reserve(listed.lifetimes.size());
  for (const Lifetime& block : listed.lifetimes)
    blocks.push_back({block.address, block.bytes, block.start, block.stack});
  return file_of({bytes_of(blocks)});
}

UniqueFd write_block_stacks(const Allocations& listed) {
  const Segment& segment = listed.stacks;
  std::string text;
  std::vector<uint64_t> names;
  for (const Frame& frame : segment.frames.values()) {
    names.push_back(text.size());
    if (frame.kind == Frame::kLabel) text += segment.strings[frame.owner];
    if (frame.kind == Frame::kScript) {
      const auto function = buffer::FunctionRow::unpack(segment.strings[frame.owner]);
      text += fmt::format("{}\t{}\t{}\n", function.name, function.file, frame.value);
    }
    if (frame.kind == Frame::kNative && !is_hidden(segment, frame)) {
      const auto& functions = segment.modules[frame.owner]->functions_at(frame.value);
      for (const symbols::SourceFrame& inner : std::views::reverse(functions))
        text += fmt::format("{}\t{}\t{}\n", inner.function, inner.file, inner.line);
    }
    text += '\0';
  }
  std::vector<control::ListedNode> nodes;
  for (const auto& [caller, frame] : segment.stacks.values())
    nodes.push_back({caller, caller_of_allocator(segment, nodes.size()), names[frame]});
  return file_of({bytes_of(std::vector<uint64_t>{nodes.size()}), bytes_of(nodes), text});
}

}  // namespace gyre::collector
