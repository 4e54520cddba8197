#include "profiler/stacks/go_rules.h"

#include "platform/cpu/disassembler.h"
#include "platform/cpu/go_layout.h"
#include "profiler/symbols/elf/calls.h"

namespace gyre::stacks {
namespace {

// The table numbers these functions too, but the numbers change between releases, and the names do not.
constexpr std::pair<std::string_view, GoSite::Kind> kSpecialGoFunctions[] = {
    {"runtime.goexit", GoSite::kRoot},
    {"runtime.mstart", GoSite::kRoot},
    {"runtime.rt0_go", GoSite::kRoot},
    {"runtime.asyncPreempt", GoSite::kInjected},
    {"runtime.sigpanic", GoSite::kInjected},
    {"runtime.sigpanic0", GoSite::kInjected},
    {"runtime.mcall", GoSite::kDeparture},
    {"runtime.morestack", GoSite::kDeparture},
    {"runtime.clone", GoSite::kDeparture},
    {"runtime.gogo", GoSite::kDeparture},
    {"gogo", GoSite::kDeparture},
    {"runtime.asmcgocall", GoSite::kCallToC},
    {"runtime.cgocallback", GoSite::kCallFromC},
    // From Go 1.17 on, the table has a flag for these.
    {"runtime.systemstack", GoSite::kSwitch},
    {"runtime.nanotime1", GoSite::kSwitch},
    {"runtime.walltime1", GoSite::kSwitch},
    {"runtime.callCgoMmap", GoSite::kSwitch},
    {"runtime.callCgoMunmap", GoSite::kSwitch},
    {"runtime.callCgoSigaction", GoSite::kSwitch},
    {"runtime.sigfwd", GoSite::kSwitch},
};

}  // namespace

std::optional<GoSite> GoRules::site(uint64_t address) const {
  const auto function = table_.function_at(address);
  const auto size = function ? table_.frame_size(*function, address) : std::nullopt;
  if (!size) return std::nullopt;
  GoSite site = {.size = *size, .function = function->range.start};
  // The size is negative where a function has popped its return address, as around vfork.
  if (function->moves_stack || *size < 0) site.kind = GoSite::kSwitch;
  for (const auto& [name, kind] : kSpecialGoFunctions) {
    // The wrapper that the compiler writes for a function has the same name.
    if (function->name == name && table_.frames_at(*function, address)[0].file != symbols::kGoWrapperFile)
      site.kind = kind;
  }
  if (function->name == cpu::kGoForeignFunction) site.kind = GoSite::kForeign;
  if (site.kind == GoSite::kCallToC)
    site.c_call =
        cpu::go_rule_of_c_call(elf_.read_address(site.function, function->range.size()).view(), *size);
  return site;
}

uint64_t GoRules::callee_before(uint64_t return_address) const {
  return symbols::callee_before(elf_, return_address).value_or(0);
}

std::vector<uint64_t> GoRules::returns_in(const Function& caller, uint64_t function) const {
  if (!caller) return {};
  const uint64_t start = caller->range.start;
  const symbols::Bytes code = elf_.read_address(start, caller->range.size());
  const InstructionSet& instructions = InstructionSet::of(elf_.machine());
  const uint64_t call_size = instructions.direct_call_size;
  std::vector<uint64_t> found;
  for (size_t offset = 0; offset < code.size(); ++offset) {
    if (instructions.direct_call_target(code.view().substr(offset, call_size), start + offset) == function)
      found.push_back(start + offset + call_size);
  }
  return found;
}

// The last byte of the call. If there are several, the caller's start stands for them all.
uint64_t GoRules::call_in(const Function& caller, uint64_t function) const {
  const std::vector<uint64_t> returns = returns_in(caller, function);
  return !caller || returns.empty() ? 0 : returns.size() == 1 ? returns.front() - 1 : caller->range.start;
}

uint64_t GoRules::return_address_between(uint64_t function, uint64_t next_return) const {
  const std::vector<uint64_t> returns = returns_in(table_.function_at(callee_before(next_return)), function);
  return returns.empty() ? 0 : returns.front();
}

uint64_t GoRules::skipped_caller(uint64_t function, uint64_t next_return, uint64_t closure) {
  const auto inner = table_.function_at(closure);
  const auto [known, is_new] =
      skipped_callers_.try_emplace({function, next_return, inner ? inner->range.start : 0});
  if (!is_new) return known->second;
  if (const uint64_t callee = callee_before(next_return); callee != 0)
    return known->second = call_in(table_.function_at(callee), function);
  // A closure is named after the function that it is in, as in runtime.gcBgMarkWorker.func2.
  const size_t suffix = inner ? inner->name.rfind(".func") : std::string_view::npos;
  if (suffix == std::string_view::npos) return 0;
  return known->second = call_in(table_.function_named(inner->name.substr(0, suffix)), function);
}

}  // namespace gyre::stacks
