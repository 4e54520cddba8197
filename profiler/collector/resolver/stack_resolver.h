#pragma once

#include <absl/container/inlined_vector.h>

#include "profiler/collector/history/segment.h"
#include "profiler/model/table_builder.h"

namespace gyre::collector {

// Turns the stacks of segments, which have addresses, into those of a profile, which have names. This is the
// one place where the collector names a frame.
class StackResolver {
 public:
  struct Stack {
    uint32_t index = kNone;
    bool is_cut = false;
    bool has_failed = false;  // unwinding did, before the root
    bool lacks_runtime_frames = false;
  };

  explicit StackResolver(model::Profile& profile) : profile_(profile), tables_(profile) {}

  // `code` is the process's generated code, or null. `time` matters if the stack runs through that, since an
  // address may hold different pieces of it in turn.
  Stack resolve(const Segment& segment, uint32_t node, GeneratedCode* code, int64_t time);

  // `stack`, which may be empty, with the leaf kWaitForCpu or kWaitNotSeen.
  Stack with_leaf(Stack stack, Frame::Kind leaf);
  Stack resolve(Gap gap) { return {push(kNone, gap_frame(gap))}; }
  // Empty if what was waited for has turned out to be no lock, but a condition.
  std::string_view lock_name(const Segment& segment, const StoredHold& hold);

  std::string_view keep(std::string_view text) { return tables_.text(text); }

  // Empties the profile's table of stacks.
  void forget_stacks();
  // Frees what only makes `resolve` faster.
  void forget_caches();
  // From now on, every stack that is not in the table yet resolves to one frame of this name.
  void stop_growing(std::string_view name);

 private:
  using Frames = absl::InlinedVector<uint32_t, 4>;  // outermost first

  void forget_nodes();
  uint32_t push(uint32_t stack, uint32_t frame);
  uint32_t with_tail_calls(const Segment& segment, uint32_t node);
  const Frames& frames_of(const Segment& segment, uint32_t frame);
  void excuse_symbols(const Module& interpreter);
  Frames native_frames(Module& module, uint64_t offset);
  Frames wait_frames(const Segment& segment, const Frame& frame);
  uint32_t other_frame(const Segment& segment, const Frame& frame);
  uint32_t gap_frame(Gap gap);
  uint32_t generated_frame(GeneratedCode* code, uint64_t address, int64_t time);
  uint32_t add_frame(const model::Function& function, model::Category category, model::Frame frame = {0});

  model::Profile& profile_;
  model::TableBuilder tables_;
  absl::flat_hash_map<StackNode, uint32_t> stacks_;
  uint32_t overflow_stack_ = kNone;
  absl::flat_hash_set<std::string> interpreters_;  // the names of their modules
  absl::flat_hash_map<Frame::Kind, uint32_t> leaves_;

  // What the nodes of one segment have resolved to, except those below generated code.
  uint64_t segment_ = UINT64_MAX;
  std::vector<Stack> of_node_;
  std::vector<uint32_t> resolved_nodes_;
  std::vector<uint32_t> path_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Frames> of_frame_;  // by a segment's serial and an index
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, std::string_view> of_subject_;  // likewise
  absl::flat_hash_map<std::pair<std::shared_ptr<const symbols::JitFunction>, uint32_t>, uint32_t>
      of_generated_line_;
};

// How many stacks a resolver may hold. Each takes up to 60 bytes, where the history needs 8.
inline size_t most_named_stacks(size_t history_limit) {
  return std::max<size_t>(history_limit / 512, 200'000);
}

// Whether the frame is left out of named stacks, as an interpreter's plumbing is.
bool is_hidden(const Segment& segment, const Frame& frame);

// The function that called the allocator. Only some allocators' operator new calls malloc, so it is left out.
uint32_t caller_of_allocator(const Segment& segment, uint32_t stack);

}  // namespace gyre::collector
