#pragma once

#include <absl/container/inlined_vector.h>

#include "profiler/collector/streamer/catalogue.h"

namespace gyre::collector {

// One thread's string, frame and stack tables, built from the stacks of its segments as they are asked for.
class ThreadTables {
 public:
  struct Stack {
    uint32_t index = kNone;
    bool cut = false;
    bool failed = false;
    bool has_generated_code = false;
  };

  ThreadTables(FileCatalogue& file, ProcessCatalogue& process, GeneratedCode* generated_code)
      : file_(file), process_(process), generated_code_(generated_code) {}

  uint32_t string(const std::string& text) { return strings_.intern(valid_utf8(text)); }

  // `time` matters if the stack has generated code, which an address may hold different pieces of in turn.
  Stack stack(const Segment& segment, uint32_t node, int64_t time);

  std::string generated_name(uint64_t address, int64_t time) const;

  void write(gecko::Writer& json) const;

 private:
  struct Row {
    uint32_t location;
    uint32_t line = 0;
    uint32_t category = kOther;
    uint32_t subcategory = 0;
    uint64_t address = 0;
    uint32_t inline_depth = 0;
    bool is_label = false;

    bool operator==(const Row&) const = default;
    template <class Hash>
    friend Hash AbslHashValue(Hash hash, const Row& row) {
      return Hash::combine(std::move(hash), row.location, row.line, row.address);
    }
  };
  using Rows = absl::InlinedVector<uint32_t, 4>;

  const Rows& rows_for(const Segment& segment, uint32_t frame);
  Rows native_rows(const std::shared_ptr<Module>& module, uint64_t offset);
  Row synthetic_row(const Segment& segment, const Frame& frame);
  std::shared_ptr<const symbols::JitFunction> generated_function(uint64_t address, int64_t time) const;
  uint32_t generated_row(uint64_t address, int64_t time);
  uint32_t location(const std::string& name, const std::string& library, const std::string& file = "",
                    uint32_t line = 0);

  FileCatalogue& file_;
  ProcessCatalogue& process_;
  GeneratedCode* generated_code_;
  Interner<std::string> strings_;
  Interner<Row> frames_;
  Interner<StackNode> stacks_;
  // Both by a segment's serial and an index in it.
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Stack> known_stacks_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, Rows> known_frames_;
  absl::flat_hash_map<std::pair<std::shared_ptr<const symbols::JitFunction>, uint32_t>, uint32_t>
      known_generated_;
};

// "sys_read", for a frame of kind kSystemCall, kPageFault or kWait.
std::string kernel_function(const Segment& segment, const Frame& frame);

}  // namespace gyre::collector
