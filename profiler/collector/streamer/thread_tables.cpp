#include "profiler/collector/streamer/thread_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "json/gecko_location.h"

namespace gyre::collector {
namespace {

std::optional<uint32_t> unless(uint32_t missing, uint32_t value) {
  return value == missing ? std::nullopt : std::optional(value);
}

}  // namespace

std::string kernel_function(const Segment& segment, const Frame& frame) {
  const auto number = static_cast<int>(frame.value);
  if (frame.kind == Frame::kPageFault) return "page_fault";
  if (frame.kind == Frame::kWait)
    return number < 0 ? "page_fault_or_stop" : "sys_" + symbols::system_call_name(number);
  const auto name = system_call_at(segment, static_cast<uint32_t>(frame.value));
  return name ? "sys_" + *name : "system_call";
}

ThreadTables::Stack ThreadTables::stack(const Segment& segment, uint32_t node, int64_t time) {
  absl::InlinedVector<uint32_t, 64> unknown;
  Stack stack;
  for (; node != kNone; node = segment.stacks[node].first) {
    if (const auto known = known_stacks_.find({segment.serial, node}); known != known_stacks_.end()) {
      stack = known->second;
      break;
    }
    unknown.push_back(node);
  }
  while (!unknown.empty()) {
    const uint32_t next = unknown.back();
    unknown.pop_back();
    const uint32_t index = segment.stacks[next].second;
    const Frame& frame = segment.frames[index];
    if (frame.kind == Frame::kLoose) {
      stack.index = stacks_.intern({stack.index, generated_row(frame.value, time)});
      stack.has_generated_code = true;
      continue;
    }
    for (const uint32_t row : rows_for(segment, index)) stack.index = stacks_.intern({stack.index, row});
    stack.cut |= frame.kind == Frame::kFramesCut;
    stack.failed |= frame.kind == Frame::kUnwindingFailed;
    if (!stack.has_generated_code) known_stacks_[{segment.serial, next}] = stack;
  }
  return stack;
}

const ThreadTables::Rows& ThreadTables::rows_for(const Segment& segment, uint32_t index) {
  Rows& rows = known_frames_[{segment.serial, index}];
  if (!rows.empty()) return rows;
  const Frame& frame = segment.frames[index];
  return rows = frame.kind == Frame::kNative ? native_rows(segment.modules[frame.owner], frame.value)
                                             : Rows{frames_.intern(synthetic_row(segment, frame))};
}

uint32_t ThreadTables::location(const std::string& name, const std::string& library, const std::string& file,
                                uint32_t line) {
  if (file.empty()) return string(gecko::function_location(name, library));
  return string(gecko::function_location(name, library, line, process_.source(valid_utf8(file))));
}

ThreadTables::Rows ThreadTables::native_rows(const std::shared_ptr<Module>& module, uint64_t offset) {
  Rows rows;
  for (const symbols::SourceFrame& function : module->functions_at(offset)) {
    rows.push_back(frames_.intern(
        {.location = location(function.function, module->name(), function.file, function.function_line),
         .line = function.line,
         .category = module->identity().is_program ? kApplication : kLibrary,
         .address = process_.address_of(module) + offset,
         .inline_depth = static_cast<uint32_t>(rows.size())}));
  }
  return rows;
}

ThreadTables::Row ThreadTables::synthetic_row(const Segment& segment, const Frame& frame) {
  switch (frame.kind) {
    case Frame::kLabel:
      return {.location = string(gecko::label_location(segment.strings[frame.owner])),
              .line = static_cast<uint32_t>(frame.value),
              .category = file_.label_category(valid_utf8(segment.strings[frame.value >> 32])),
              .is_label = true};
    case Frame::kWait:
      return {.location = location(kernel_function(segment, frame), "kernel"),
              .category = kBlocked,
              .subcategory = frame.owner};
    case Frame::kSystemCall:
    case Frame::kPageFault:
      return {.location = location(kernel_function(segment, frame), "kernel"), .category = kKernel};
    case Frame::kFramesCut:
      return {string("[frames cut]")};
    case Frame::kUnwindingFailed:
      return {string("[unwinding failed]")};
    default:
      return {string("[not sampled]")};
  }
}

std::shared_ptr<const symbols::JitFunction> ThreadTables::generated_function(uint64_t address,
                                                                             int64_t time) const {
  if (generated_code_ == nullptr) return nullptr;
  return generated_code_->with_symbols(
      [&](const symbols::JitSymbols& symbols) { return symbols.find(address, time); });
}

std::string ThreadTables::generated_name(uint64_t address, int64_t time) const {
  const auto function = generated_function(address, time);
  return function == nullptr ? "unnamed code" : function->name.empty() ? "(anonymous)" : function->name;
}

uint32_t ThreadTables::generated_row(uint64_t address, int64_t time) {
  const auto function = generated_function(address, time);
  const uint32_t line = function ? function->line_at(address) : 0;
  const auto [known, is_new] = known_generated_.try_emplace({function, line});
  if (is_new && function == nullptr) {
    known->second = frames_.intern({location(generated_name(address, time), "anonymous memory")});
  } else if (is_new) {
    known->second = frames_.intern(
        {.location = location(generated_name(address, time), "JIT", function->file, function->line),
         .line = line,
         .category = kJit,
         .subcategory = file_.jit_subcategory(valid_utf8(function->tier))});
  }
  return known->second;
}

void ThreadTables::write(gecko::Writer& json) const {
  // Firefox Profiler takes "f (in lib)" for the label "f" if it has met that label, so labels go last.
  std::vector<uint32_t> order(frames_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](uint32_t frame) { return !frames_[frame].is_label; });
  std::vector<uint32_t> position(order.size());
  for (uint32_t index = 0; index < order.size(); ++index) position[order[index]] = index;

  json.key("stringTable").array([&] {
    for (const std::string& text : strings_.values()) json.value(text);
  });
  json.key("frameTable")
      .table({"location", "relevantForJS", "innerWindowID", "line", "column", "category", "subcategory",
              "gyreAddress", "gyreInlineDepth"},
             [&] {
               for (const uint32_t frame : order) {
                 const Row& row = frames_[frame];
                 const auto address =
                     row.address == 0 ? std::nullopt : std::optional(fmt::format("{:#x}", row.address));
                 json.row(row.location, row.is_label, nullptr, unless(0, row.line), nullptr, row.category,
                          row.subcategory, address, row.inline_depth);
               }
             });
  json.key("stackTable").table({"prefix", "frame"}, [&] {
    for (const auto& [prefix, frame] : stacks_.values()) json.row(unless(kNone, prefix), position[frame]);
  });
}

}  // namespace gyre::collector
