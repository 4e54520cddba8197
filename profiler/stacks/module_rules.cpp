#include "profiler/stacks/module_rules.h"

#include "platform/cpu/code_reading.h"
#include "platform/cpu/disassembler.h"
#include "platform/cpu/instructions.h"
#include "platform/cpu/walk_steps.h"
#include "profiler/stacks/call_frame_table.h"
#include "profiler/symbols/elf/debug_files.h"

namespace gyre::stacks {

using cpu::FrameRule;

ModuleRules::ModuleRules(const symbols::ElfFile& elf, std::string path, std::string root,
                         const symbols::GoTable* go_table)
    : elf_(elf), path_(std::move(path)), root_(std::move(root)) {
  if (go_table != nullptr) go_.emplace(elf, *go_table);
}

ModuleRules::~ModuleRules() = default;

bool ModuleRules::FileCode::read(uintptr_t address, void* bytes, size_t size) {
  constexpr uint64_t kWindowSize = 2048;
  constexpr uint64_t kLookBack = 64;
  if (address < start_ || address - start_ + size > window_.size()) {
    if (!elf_.is_code(address)) return false;
    start_ = elf_.is_code(address - kLookBack) ? address - kLookBack : address;
    window_ = elf_.read_address(start_, kWindowSize);
    if (address - start_ >= window_.size()) return false;
  }
  std::memset(bytes, 0, size);
  window_.view().copy(static_cast<char*>(bytes), size, address - start_);
  return true;
}

const CallFrameTable* ModuleRules::eh_frame() {
  if (!eh_frame_) eh_frame_ = CallFrameTable::of_eh_frame(elf_);
  return eh_frame_->get();
}

const CallFrameTable* ModuleRules::debug_frame() {
  if (debug_frame_) return debug_frame_->get();
  debug_frame_ = CallFrameTable::of_debug_frame(elf_);
  if (*debug_frame_ == nullptr && !symbols::has_dwarf(elf_)) {
    // A download would hold up the draining of the rings.
    if (const auto debug_file = symbols::find_debug_file(elf_, path_, root_, /*may_download=*/false))
      debug_frame_ = CallFrameTable::of_debug_frame(*debug_file);
  }
  return debug_frame_->get();
}

// For a caller's frame, `address` is inside the call instruction.
std::optional<FrameRule> ModuleRules::from_tables(uint64_t address) {
  std::optional<FrameRule> rule;
  if (eh_frame() != nullptr) rule = eh_frame()->rule_at(address);
  if (!rule && debug_frame() != nullptr) rule = debug_frame()->rule_at(address);
  return rule;
}

void ModuleRules::read_instructions(Site& site, uint64_t ip, bool interrupted, bool is_thorough) {
  cpu::InferredRules inferred = cpu::infer_rules(instructions_, ip, interrupted, is_thorough);
  site.rules = std::move(inferred.rules);
  site.source = inferred.is_certain ? Site::kCertainCode : Site::kDoubtfulCode;
  site.is_complete = is_thorough || !inferred.is_certain;
  // A certain rule comes first, since an old linker gives a library the start of its code for an entry point.
  if (site.is_complete && cpu::runs_straight_to(instructions_, elf_.entry_point(), ip))
    site.rules.insert(site.rules.begin() + int{inferred.is_certain}, {.kind = FrameRule::kRoot});
}

ModuleRules::Site ModuleRules::find_site(uint64_t ip, bool interrupted) {
  if (cpu::returns_from_signal(code_, ip)) return {{cpu::signal_frame_rule()}, Site::kSignalStub};
  Site site;
  // Go's .debug_frame knows nothing of the functions that switch stacks.
  if (go_ && (site.go = go_->site(interrupted ? ip : ip - 1)) && site.go->kind != GoSite::kForeign)
    return site;
  const bool is_foreign = std::exchange(site.go, std::nullopt).has_value();
  const bool lacks_call = !interrupted && elf_.is_code(ip) && !cpu::follows_call(code_, ip);
  if (const auto rule = is_foreign ? std::nullopt : from_tables(interrupted ? ip : ip - 1)) {
    site.rules = {*rule};
    // The rule is then that of the function before the one that was planted.
    site.is_planted =
        lacks_call && rule->kind == FrameRule::kCall && eh_frame() != nullptr && eh_frame()->has_row_at(ip);
  } else {
    read_instructions(site, ip, interrupted, false);
    site.is_planted = lacks_call;
  }
  return site;
}

const ModuleRules::Site& ModuleRules::site(uint64_t ip, bool interrupted) {
  if (const auto known = sites_.find(std::pair(ip, interrupted)); known != sites_.end()) return known->second;
  Site found = find_site(ip, interrupted);
  return sites_[{ip, interrupted}] = std::move(found);
}

const ModuleRules::Site& ModuleRules::complete_site(uint64_t ip, bool interrupted) {
  Site& site = sites_.at({ip, interrupted});
  if (!site.is_complete) read_instructions(site, ip, interrupted, true);
  return site;
}

void ModuleRules::trim() {
  constexpr size_t kMostSites = 100'000;
  if (sites_.size() > kMostSites) sites_.clear();
  if (may_return_to_.size() > kMostSites) may_return_to_.clear();
}

bool ModuleRules::may_return_to(uint64_t address) {
  const auto [known, is_new] = may_return_to_.try_emplace(address);
  if (is_new) known->second = cpu::follows_call(code_, address) || cpu::returns_from_signal(code_, address);
  return known->second;
}

std::optional<symbols::AddressRange> ModuleRules::function_at(uint64_t address) {
  if (!function_starts_) function_starts_.emplace(elf_);
  return function_starts_->function_at(address);
}

const std::vector<uint64_t>& ModuleRules::calls_of(uint64_t address) {
  constexpr uint64_t kMostCode = 4 << 20;
  const auto [known, is_new] = calls_.try_emplace(address);
  const auto function = is_new ? function_at(address) : std::nullopt;
  const Elf64_Shdr* text = function ? elf_.section(".text") : nullptr;
  if (text == nullptr || text->sh_size > kMostCode) return known->second;
  for (const Branch& branch :
       InstructionSet::of(elf_.machine()).find_branches(elf_.read_section(text).view(), text->sh_addr)) {
    if (branch.is_call && branch.target == function->start) known->second.push_back(branch.end);
  }
  return known->second;
}

uint64_t ModuleRules::least_frame_size(uint64_t address) {
  const auto function = function_at(address);
  return function ? cpu::least_frame_size(code_, function->start) : 0;
}

}  // namespace gyre::stacks
