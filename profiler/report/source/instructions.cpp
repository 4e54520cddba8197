#include "profiler/report/source/instructions.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/cpu/disassembler.h"
#include "platform/error.h"
#include "profiler/model/interner.h"
#include "profiler/symbols/object_file.h"

namespace gyre::report {
namespace {

constexpr uint64_t kMostCodeBytes = 4 << 20;

}  // namespace

InstructionReader::InstructionReader(const Profile& profile, const std::vector<Weight>& weights,
                                     const std::vector<Weight>& whole, const symbols::SourceFinder& files)
    : profile_(profile), weights_(weights), files_(files) {
  std::vector<bool> is_seen(profile.stacks.size());
  for (const Weight& weight : whole) {
    for (uint32_t stack = weight.stack; stack != kNone && !is_seen[stack];
         stack = profile.stacks[stack].prefix) {
      is_seen[stack] = true;
      const model::Frame& callee = profile.leaf(stack);
      if (callee.inline_depth > 0 || callee.offset == 0) continue;
      uint32_t caller = profile.stacks[stack].prefix;
      while (caller != kNone && profile.category(caller).kind == model::FrameKind::kLabel)
        caller = profile.stacks[caller].prefix;
      if (caller == kNone) continue;
      callees_[{profile.leaf(caller).library, profile.leaf(caller).offset}].insert(
          profile.functions[callee.function].name);
    }
  }
}

symbols::ObjectFile& InstructionReader::binary_of(uint32_t library) {
  const model::Library& recorded = profile_.libraries[library];
  const auto [entry, is_new] = binaries_.try_emplace(library);
  if (is_new) entry->second = files_.open_binary(std::string(recorded.path), std::string(recorded.build_id));
  if (entry->second == nullptr)
    fail("{} is gone or has been rebuilt; --source-dir tells gyre where to find a copy", recorded.path);
  return *entry->second;
}

std::string InstructionReader::callees_between(Site first, Site last) const {
  constexpr size_t kMostNames = 3;
  std::vector<std::string_view> names;
  for (auto site = callees_.lower_bound(first); site != callees_.end() && site->first <= last; ++site)
    names.insert(names.end(), site->second.begin(), site->second.end());
  if (names.size() > kMostNames) {
    names.resize(kMostNames + 1);
    names.back() = "...";
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::vector<WeighedInstruction> InstructionReader::list(uint32_t library, uint64_t start, uint64_t end) {
  symbols::ObjectFile& binary = binary_of(library);
  const std::string code = binary.read(start, std::min(end - start, kMostCodeBytes));
  std::vector<WeighedInstruction> listing;
  for (Instruction& instruction : binary.instruction_set().disassemble(code, start))
    listing.push_back({instruction.address, std::move(instruction.text), 0});
  for (const gyre::Branch& branch : binary.instruction_set().find_branches(code, start)) {
    auto& instruction = std::ranges::lower_bound(listing, branch.end, {}, &WeighedInstruction::address)[-1];
    std::string target;
    if (branch.target != 0 && (branch.is_call || branch.target < start || branch.target >= end)) {
      target = binary.resolve(branch.target).front().function;
    } else if (branch.is_call) {
      const uint64_t base = binary.first_address();
      target = callees_between({library, instruction.address - base}, {library, branch.end - 1 - base});
    }
    if (!target.empty()) instruction.text += fmt::format("  <{}>", target);
  }
  return listing;
}

std::vector<WeighedInstruction> InstructionReader::read(uint32_t function) {
  model::Interner<Site> sites;
  std::vector<const model::Frame*> frame_of_site;
  std::vector<uint32_t> site_of_frame;
  for (const model::Frame& frame : profile_.frames) {
    const bool is_wanted = frame.function == function && frame.offset != 0 && frame.library != kNone;
    site_of_frame.push_back(is_wanted ? sites.intern({frame.library, frame.offset}) : kNone);
    if (frame_of_site.size() < sites.size()) frame_of_site.push_back(&frame);
  }
  if (sites.size() == 0) fail("the profile has no addresses of machine code for it");
  const std::vector<SelfAndTotal> sums = weigh_places(profile_, weights_, site_of_frame, sites.size());

  std::map<Site, std::vector<WeighedInstruction>> listings;  // by the start of each real function
  for (uint32_t site = 0; site < sites.size(); ++site) {
    if (sums[site].total == 0) continue;
    const auto [library, offset] = sites[site];
    symbols::ObjectFile& binary = binary_of(library);
    const uint64_t address = binary.first_address() + offset;
    const auto bounds = binary.function_at(address);
    if (!bounds) fail("{} does not say where the function begins", binary.path());
    const auto [entry, is_new] = listings.try_emplace({library, bounds->start});
    if (is_new) entry->second = list(library, bounds->start, bounds->start + bounds->size());
    const auto next = std::ranges::upper_bound(entry->second, address, {}, &WeighedInstruction::address);
    if (next == entry->second.begin()) fail("{} has no code for it", binary.path());
    next[-1].weight.self += sums[site].self;
    next[-1].weight.total += sums[site].total;
    next[-1].line = frame_of_site[site]->line;
  }

  const bool is_only_inlined =
      std::ranges::none_of(frame_of_site, [](const model::Frame* frame) { return frame->inline_depth == 0; });
  std::vector<WeighedInstruction> instructions;
  for (auto& [start, listing] : listings) {
    for (WeighedInstruction& instruction : listing) {
      const std::vector<symbols::SourceFrame> chain = binary_of(start.first).resolve(instruction.address);
      const auto own =
          std::ranges::find(chain, profile_.functions[function].name, &symbols::SourceFrame::function);
      if (own == chain.end() && is_only_inlined && instruction.weight.total == 0) continue;
      if (own != chain.end() && instruction.line == 0) instruction.line = own->line;
      instructions.push_back(std::move(instruction));
    }
  }
  return instructions;
}

}  // namespace gyre::report
