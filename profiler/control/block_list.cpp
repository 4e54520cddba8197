#include "profiler/control/block_list.h"

#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

#include "platform/error.h"
#include "platform/number.h"
#include "platform/process/proc.h"
#include "profiler/control/client.h"

namespace gyre::control {
namespace {

template <class T>
std::vector<T> read_items(const Message& reply, size_t offset = 0, size_t most = SIZE_MAX) {
  struct stat status {};
  if (reply.descriptors.empty() || fstat(reply.descriptors[0].get(), &status) != 0 ||
      static_cast<size_t>(status.st_size) < offset) {
    fail("the collector sent no list of blocks");
  }
  std::vector<T> items(std::min((status.st_size - offset) / sizeof(T), most));
  for (size_t done = 0, size = items.size() * sizeof(T); done < size;) {
    const ssize_t count = pread(reply.descriptors[0].get(), reinterpret_cast<char*>(items.data()) + done,
                                size - done, static_cast<off_t>(offset + done));
    if (count <= 0) fail_errno("cannot read the list of blocks");
    done += count;
  }
  return items;
}

// A thread may be paused inside realloc, and an allocator may free in ways that gyre does not see. Of two
// blocks that overlap, the newer is the live one.
std::vector<heap::BlockRecord::Entry> without_overlaps(std::vector<ListedBlock> blocks) {
  std::ranges::sort(blocks, {}, &ListedBlock::address);
  std::vector<heap::BlockRecord::Entry> entries;
  int64_t last_time = 0;
  for (const ListedBlock& block : blocks) {
    if (!entries.empty() && entries.back().address + entries.back().size > block.address) {
      if (block.time < last_time) continue;
      entries.pop_back();
    }
    entries.push_back({block.address, block.size, static_cast<uint32_t>(block.stack)});
    last_time = block.time;
  }
  return entries;
}

using Call = heap::BlockRecord::Call;

class StackNames {
 public:
  StackNames(pid_t pid, std::string listing) : pid_(pid), listing_(std::move(listing)) {}

  std::vector<Call> calls_of(uint32_t stack) {
    if (!std::exchange(has_asked_, true)) ask();
    std::vector<Call> calls;
    for (uint32_t node = stack < nodes_.size() ? nodes_[stack].first_call : UINT32_MAX; node < nodes_.size();
         node = nodes_[node].caller < node ? nodes_[node].caller : UINT32_MAX) {
      const char* names = text_.data() + std::min(nodes_[node].names, text_.size() - 1);
      for (const auto text : absl::StrSplit(names, '\n', absl::SkipEmpty())) {
        std::vector<std::string> parts = absl::StrSplit(text, '\t');
        parts.resize(3);
        calls.push_back({parts[0], parts[1], parse_number<uint32_t>(parts[2]).value_or(0)});
      }
    }
    return calls;
  }

 private:
  void ask() try {
    const Message reply = ask_collector(pid_, "block stacks " + listing_);
    const size_t count = read_items<uint64_t>(reply, 0, 1).at(0);
    std::vector<ListedNode> nodes = read_items<ListedNode>(reply, sizeof count, count);
    text_ = read_items<char>(reply, sizeof count + nodes.size() * sizeof(ListedNode));
    text_.push_back('\0');
    nodes_ = std::move(nodes);
  } catch (const Error& error) {
    fmt::print(stderr, "gyre: the blocks have no allocation stacks: {}\n", error.what());
  }

  pid_t pid_;
  std::string listing_;
  bool has_asked_ = false;
  std::vector<ListedNode> nodes_;
  std::vector<char> text_;
};

}  // namespace

heap::RecordSource recorded_blocks_of(pid_t pid) {
  const auto is_record = [](const proc::Mapping& mapping) {
    return mapping.path.starts_with("/memfd:gyre-allocations");
  };
  if (std::ranges::none_of(proc::mappings(pid), is_record)) return nullptr;
  return [pid] {
    const Message reply = ask_collector(pid, fmt::format("blocks {}", pid));
    // Whether it has every block, and the listing's number.
    const auto names =
        std::make_shared<StackNames>(pid, reply.bytes.substr(std::min<size_t>(reply.bytes.size(), 1)));
    return heap::BlockRecord{reply.bytes.starts_with('1'), without_overlaps(read_items<ListedBlock>(reply)),
                             [names](uint32_t stack) { return names->calls_of(stack); }};
  };
}

}  // namespace gyre::control
