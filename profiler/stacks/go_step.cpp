#include "profiler/stacks/go_step.h"

#include "platform/cpu/go_layout.h"
#include "profiler/stacks/module_rules.h"

namespace gyre::stacks {

using cpu::Registers;

std::optional<GoStep::Spot> GoStep::spot_at(uintptr_t ip, bool interrupted) {
  const Code::Place place = code_.find(interrupted ? ip : ip - 1, false);
  if (place.rules == nullptr || place.rules->go() == nullptr) return std::nullopt;
  const auto& site = place.rules->site(ip - place.bias, interrupted).go;
  return site ? std::optional(Spot{place, *site}) : std::nullopt;
}

std::optional<WalkEnd> GoStep::leave(const Code::Place& place, const GoSite& site) {
  const Spot spot = {place, site};
  if (site.kind == GoSite::kRoot) return WalkEnd::kRoot;
  if (lacks_return_address(site) && !find_return_address(spot)) {
    // The caller is left out. Its frame begins at the stack pointer.
    frame_.values[Registers::kFp] = cpu::go_frame_record(frame_.sp(), 0);
    return leave_by_frame_pointer(spot, true);
  }
  if (site.kind < GoSite::kSwitch || is_on_callers_stack(site)) return leave_by_size(spot);
  if (site.kind == GoSite::kDeparture) return WalkEnd::kRoot;
  if (site.c_call && leave_c_call(spot)) return std::nullopt;
  if (site.kind == GoSite::kCallFromC && !memory_.is_whole()) return leave_callback(site);
  return leave_by_frame_pointer(spot, site.size > 0);
}

std::optional<cpu::UnwindRule> GoStep::lasting_rule(const GoSite& site) {
  constexpr cpu::UnwindRule kOutermost = {.kind = cpu::UnwindRule::kOutermost};
  if (site.kind == GoSite::kRoot) return kOutermost;
  if (site.kind == GoSite::kPlain) return cpu::go_rule_by_size(site.size, has_frame_record(site));
  if (site.kind == GoSite::kInjected || frame_.interrupted || is_on_callers_stack(site)) return std::nullopt;
  if (site.kind == GoSite::kDeparture) return kOutermost;
  if (site.kind == GoSite::kCallToC) return site.c_call;
  return site.size > 0 ? std::optional(cpu::go_rule_by_frame_pointer(site.size)) : std::nullopt;
}

// /proc does not tell a blocked thread's link register.
bool GoStep::lacks_return_address(const GoSite& site) const {
  return site.size == 0 && frame_.interrupted && memory_.is_whole() &&
         frame_.values[cpu::kReturnRegister] == Registers::kUnknown;
}

// The caller's own return address tops the stack, and the call before that address tells who the caller is.
bool GoStep::find_return_address(const Spot& spot) {
  uintptr_t outer = 0;
  if (!memory_.load(frame_.sp(), outer)) return false;
  const uint64_t address =
      spot.place.rules->go()->return_address_between(spot.site.function, outer - spot.place.bias);
  if (address != 0) frame_.values[cpu::kReturnRegister] = address + spot.place.bias;
  return address != 0;
}

// In a prologue or an epilogue, the frame pointer is the caller's.
bool GoStep::has_frame_record(const GoSite& site) const {
  return site.size > 0 && (!frame_.interrupted || frame_.fp() == Registers::kUnknown ||
                           frame_.fp() == cpu::go_frame_record(frame_.sp(), site.size));
}

// Whether a function that can move the stack pointer has it where the table says. Then the frame pointer is
// at its own frame, or at its caller's.
bool GoStep::is_on_callers_stack(const GoSite& site) {
  if (site.size < 0) return false;
  if (site.size > 0 && frame_.fp() == cpu::go_frame_record(frame_.sp(), site.size)) return true;
  uintptr_t ip = 0;
  const auto caller =
      cpu::load_go_return_address(frame_, site.size, memory_, ip) ? spot_at(ip, false) : std::nullopt;
  if (!caller) return false;
  // The function that calls cgocallback may have moved the frame pointer within its frame.
  if (frame_.fp() == Registers::kUnknown || site.kind == GoSite::kCallFromC)
    return caller->place.rules->go()->callee_before(ip - caller->place.bias) == site.function;
  return frame_.fp() == cpu::go_frame_record(cpu::go_callers_sp(frame_.sp(), site.size), caller->site.size);
}

GoStep::Outcome GoStep::leave_by_size(const Spot& spot) {
  const bool has_record = has_frame_record(spot.site);
  const uintptr_t record = cpu::go_frame_record(frame_.sp(), spot.site.size);
  Registers caller = frame_;
  if (cpu::leave_go_frame(caller, spot.site.size, has_record, spot.site.kind == GoSite::kInjected, memory_)) {
    // A record may lie just below a copy. The caller's size tells what it holds, unless that has switched
    // stacks.
    uintptr_t saved_fp = 0;
    const bool is_inferred = has_record && !memory_.load(record, saved_fp);
    const auto next = is_inferred ? spot_at(caller.ip(), caller.interrupted) : std::nullopt;
    if (!next || next->site.kind < GoSite::kSwitch) {
      if (is_inferred) memory_.pass_record(record, caller.fp());
      frame_ = caller;
      return std::nullopt;
    }
  }
  if (has_record) frame_.values[Registers::kFp] = record;
  return follow_chain(spot, has_record);
}

// `has_record` says whether the frame pointer is at the function's own frame, or at its caller's.
GoStep::Outcome GoStep::leave_by_frame_pointer(const Spot& spot, bool has_record) {
  uintptr_t ip = 0;
  uintptr_t fp = 0;
  const uintptr_t return_slot = frame_.fp() + cpu::kReturnAddressOffset;
  if (!memory_.load(frame_.fp(), fp) || !memory_.load(return_slot, ip)) return follow_chain(spot, has_record);
  ip = cpu::code_address(ip);
  if (has_record ? !code_.find(ip, false).is_code : !add_skipped_caller(spot, ip)) return WalkEnd::kFailed;
  frame_ = Registers::of_frame(ip, cpu::go_sp_above_record(frame_.fp(), has_record ? spot.site.size : 0, fp),
                               fp, false);
  return std::nullopt;
}

// This works only where the goroutine can be read. A blocked thread's frame pointer is not known unless C
// code has saved it.
bool GoStep::leave_c_call(const Spot& spot) {
  cpu::FrameState caller = {frame_.ip(), frame_.sp(), Registers::kUnknown};
  if (!cpu::step(*spot.site.c_call, caller, memory_) ||
      spot.place.rules->go()->callee_before(caller.ip - spot.place.bias) != spot.site.function) {
    return false;
  }
  frame_ = Registers::of_frame(caller.ip, caller.sp, caller.fp, false);
  return true;
}

// The C code that has called Go is on the system stack, of which there is no copy, so it is left out as in
// Go's own tracebacks. On the goroutine's stack, the frame lies right on that of the call to C, and has the
// place where the goroutine left off for a return address.
GoStep::Outcome GoStep::leave_callback(const GoSite& site) {
  uintptr_t ip = 0;
  if (!cpu::load_go_return_address(frame_, site.size, memory_, ip)) return WalkEnd::kCut;
  const auto left_off = spot_at(ip, true);
  if (!left_off) return WalkEnd::kFailed;
  frame_ = Registers::of_frame(ip, cpu::go_callers_sp(frame_.sp(), site.size), Registers::kUnknown, false);
  return left_off->site.kind == GoSite::kRoot ? std::nullopt : leave_by_size(*left_off);
}

bool GoStep::add_skipped_caller(const Spot& spot, uintptr_t next_return) {
  const uintptr_t bias = spot.place.bias;
  const uintptr_t closure = frames_.size() < 2 ? bias : frames_.end()[-2].address;
  const uint64_t caller =
      spot.place.rules->go()->skipped_caller(spot.site.function, next_return - bias, closure - bias);
  if (caller != 0) add_frame(caller + bias, spot.place.module);
  return caller != 0;
}

// Ends the walk with the frames that were not copied.
WalkEnd GoStep::follow_chain(Spot spot, bool has_record) {
  for (const uintptr_t ip : memory_.chain_from(frame_.fp())) {
    if (!has_record && !add_skipped_caller(spot, ip)) break;
    const bool interrupted = has_record && spot.site.kind == GoSite::kInjected;
    const auto caller = spot_at(ip, interrupted);
    if (!caller) break;
    spot = *caller;
    add_frame(interrupted ? ip : ip - 1, spot.place.module);
    if (spot.site.kind == GoSite::kRoot || spot.site.kind == GoSite::kDeparture) return WalkEnd::kRoot;
    has_record = spot.site.size > 0;
  }
  return end_of_memory();
}

}  // namespace gyre::stacks
