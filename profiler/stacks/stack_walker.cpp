#include "profiler/stacks/stack_walker.h"

#include <optional>

#include "platform/cpu/instructions.h"
#include "platform/cpu/walk_steps.h"
#include "profiler/stacks/caller_search.h"
#include "profiler/stacks/go_step.h"
#include "profiler/stacks/module_rules.h"

namespace gyre::stacks {
namespace {

using cpu::Formula;
using cpu::FrameRule;
using cpu::Registers;
using Site = ModuleRules::Site;

constexpr size_t kMostFrames = 1 << 20;
constexpr int kMostSwitches = 64;  // to a stack at a lower address; only these can make a loop
constexpr uintptr_t kLargestGuessedFrame = 1 << 20;

// Empty if the walk goes on.
using Outcome = std::optional<WalkEnd>;

bool may_be_code(uintptr_t address) {
  return address >= cpu::kMinPageSize && address >> cpu::kAddressBits == 0;
}

const FrameRule& frame_pointer_rule() {
  static const FrameRule rule = FrameRule::of_frame_pointer();
  return rule;
}

// Assembly may lay out its frame record in a way of its own, as libffi does.
intptr_t return_address_from_frame_pointer(const FrameRule& rule) {
  const bool is_plain = !rule.base.is_loaded && rule.return_address.base == Formula::kFrameBase;
  return is_plain ? rule.base.offset + rule.return_address.offset : cpu::kReturnAddressOffset;
}

// One walk. At each frame it tries the rules that are known for its address, and then the frame pointer. A
// rule that is not from a table counts only if it leads to an address that a call can have left.
class Walk {
 public:
  Walk(const Registers& registers, StackMemory& memory, Code& code, std::vector<StackFrame>& frames)
      : frame_(registers), memory_(memory), code_(code), frames_(frames) {}

  WalkEnd run(std::vector<Registers>* frame_registers = nullptr);

 private:
  Code::Place find(uintptr_t address);
  Outcome leave_go_frame(const Code::Place& place, const GoSite& site);
  Outcome leave_module_frame(const Code::Place& place, const Site& site);
  std::optional<bool> leave_runtimes_code();
  Outcome leave_unknown_frame(const Code::Place& place);
  bool is_frame_pointer_plausible();
  Outcome apply(const FrameRule& rule, Registers& caller);
  bool evaluate(const Formula& formula, uintptr_t base, uintptr_t& value);
  bool may_return_to(uintptr_t address);
  void note(std::optional<cpu::UnwindRule> rule);
  void map_untouched_pages();
  Walk trial_from(const Registers& registers, std::vector<StackFrame>& frames) const;
  bool lacks_return_address(const FrameRule& rule) const;
  std::vector<StackFrame> frames_to_root(const Registers& start) const;
  std::optional<uintptr_t> find_return_address(uintptr_t outer, uintptr_t outer_fp);
  Outcome find_lost_caller(const FrameRule& rule);
  void guess_frame_pointer(intptr_t return_address_offset = cpu::kReturnAddressOffset);
  bool is_within_reach(uintptr_t address) const { return address - frame_.sp() <= kLargestGuessedFrame; }

  Registers frame_;
  StackMemory& memory_;
  Code& code_;
  std::vector<StackFrame>& frames_;
  bool is_frame_certain_ = true;  // the step to `frame_` was no guess
  bool may_search_ = true;
  bool may_guess_ = true;
  bool is_trial_ = false;  // of a guess at the frame pointer
  int switches_ = 0;
  uintptr_t unread_address_ = 0;  // of the last load that failed
};

Code::Place Walk::find(uintptr_t address) {
  if (!may_be_code(address)) return {};
  const Code::Place place = code_.find(address, may_search_);
  may_search_ &= place.is_code;
  return place;
}

WalkEnd Walk::run(std::vector<Registers>* frame_registers) {
  while (frames_.size() < kMostFrames) {
    const uintptr_t ip = frame_.ip();
    if (!may_be_code(ip))
      return ip == 0 && is_frame_certain_ && frames_.size() > 1 ? WalkEnd::kRoot : WalkEnd::kFailed;
    const Code::Place place = find(frame_.interrupted ? ip : ip - 1);
    // Generated code may be gone by now. But an address in no code is believed only of the innermost frame.
    if (!place.is_code && !frame_.interrupted && memory_.is_whole()) return WalkEnd::kFailed;
    if (const auto has_left = place.module == 0 ? leave_runtimes_code() : std::nullopt) {
      if (!*has_left) return WalkEnd::kFailed;
      continue;
    }
    if (place.rules != nullptr && frames_.empty() && !is_trial_) place.rules->trim();
    const Site* site =
        place.rules == nullptr ? nullptr : &place.rules->site(ip - place.bias, frame_.interrupted);
    const bool is_bottom = site != nullptr && site->is_planted && is_frame_certain_;
    const bool is_exact = frame_.interrupted || is_bottom || (site && site->source == Site::kSignalStub);
    frames_.push_back({is_exact ? ip : ip - 1, frame_.sp(), place.module});
    if (frame_registers != nullptr) frame_registers->resize(frames_.size(), frame_);
    if (is_bottom) {
      note({{.kind = cpu::UnwindRule::kStackBottom}});
      return WalkEnd::kRoot;
    }
    const Outcome end = site != nullptr ? leave_module_frame(place, *site) : leave_unknown_frame(place);
    if (end) return *end;
  }
  return WalkEnd::kFailed;
}

void Walk::note(std::optional<cpu::UnwindRule> rule) {
  if (rule && !is_trial_) code_.note_rule(frame_.ip(), frame_.interrupted, frames_.back().module, *rule);
}

Outcome Walk::leave_go_frame(const Code::Place& place, const GoSite& site) {
  if (site.size < 0 && frame_.fp() == Registers::kUnknown) guess_frame_pointer();
  const uintptr_t sp = frame_.sp();
  GoStep step(frame_, memory_, code_, frames_);
  note(step.lasting_rule(site));
  const Outcome end = step.leave(place, site);
  is_frame_certain_ = false;  // a Go stack ends in a root that is known by name, and nowhere else
  return !end && frame_.sp() <= sp && ++switches_ > kMostSwitches ? WalkEnd::kFailed : end;
}

Outcome Walk::leave_module_frame(const Code::Place& place, const Site& site) {
  if (site.go) return leave_go_frame(place, *site.go);
  Registers caller{};
  const auto accept = [&](const FrameRule& rule, Outcome end, bool is_certain) {
    // The library checks no rule that it is taught, so it gets no guess but the likeliest, and no guessed
    // root.
    if (is_certain || (&rule == site.rules.data() && rule.kind != FrameRule::kRoot)) note(cpu::packed(rule));
    if (&rule == &frame_pointer_rule()) note({{.kind = cpu::UnwindRule::kNoTable}});
    if (!end) frame_ = caller;
    if (end == WalkEnd::kCut) map_untouched_pages();
    is_frame_certain_ = is_certain;
    return end;
  };
  if (site.source <= Site::kCertainCode) {
    cpu::correct_stack_pointer(site.rules[0], frame_);
    if (lacks_return_address(site.rules[0])) return find_lost_caller(site.rules[0]);
  }
  if (site.source <= Site::kSignalStub) return accept(site.rules[0], apply(site.rules[0], caller), true);
  const auto is_cut = [&](Outcome end) { return end == WalkEnd::kCut && is_within_reach(unread_address_); };
  if (site.source == Site::kCertainCode) {
    const Outcome end = apply(site.rules[0], caller);
    if (is_cut(end) || (!end && may_return_to(caller.ip()))) return accept(site.rules[0], end, true);
  }
  for (const FrameRule& rule :
       place.rules->complete_site(frame_.ip() - place.bias, frame_.interrupted).rules) {
    const Outcome end = apply(rule, caller);
    if (is_cut(end)) return end;
    if (!end && cpu::is_past_root(caller)) return WalkEnd::kRoot;
    if (end == WalkEnd::kRoot || (!end && may_return_to(caller.ip()))) return accept(rule, end, false);
  }
  // A fiber's first function returns to an address that was planted, or to none.
  if (site.source == Site::kCertainCode && !apply(site.rules[0], caller) &&
      (find(caller.ip()).module != 0 || (caller.ip() == 0 && !frame_.interrupted)))
    return accept(site.rules[0], std::nullopt, true);
  const FrameRule& rule = frame_pointer_rule();
  const Outcome end = is_frame_pointer_plausible() ? apply(rule, caller) : WalkEnd::kFailed;
  if (end) return end;
  return may_return_to(caller.ip()) ? accept(rule, end, false) : WalkEnd::kFailed;
}

std::optional<bool> Walk::leave_runtimes_code() {
  const size_t count = frames_.size();
  std::optional<bool> has_left = code_.leave_generated_code(frame_, memory_, frames_);
  if (has_left == false && frame_.fp() == Registers::kUnknown && count > 0) {
    frames_.resize(count);
    guess_frame_pointer();
    has_left = code_.leave_generated_code(frame_, memory_, frames_);
  }
  is_frame_certain_ &= !has_left;
  return has_left;
}

// For generated code, and for a module that cannot be read.
Outcome Walk::leave_unknown_frame(const Code::Place& place) {
  const bool may_be_trampoline = place.module == 0 && !frame_.interrupted;
  const int32_t size = may_be_trampoline ? cpu::guess_rule(memory_, frame_.ip(), false).base_offset : 0;
  if (size == 0 && !is_frame_pointer_plausible()) return WalkEnd::kFailed;
  Registers caller{};
  const Outcome end =
      size != 0 ? apply(FrameRule::of_size(size), caller) : apply(frame_pointer_rule(), caller);
  if (!end) frame_ = caller;
  is_frame_certain_ = false;
  return end;
}

bool Walk::is_frame_pointer_plausible() {
  if (frame_.fp() == Registers::kUnknown) guess_frame_pointer();
  return frame_.fp() % sizeof(uintptr_t) == 0 && is_within_reach(frame_.fp());
}

bool Walk::evaluate(const Formula& formula, uintptr_t base, uintptr_t& value) {
  unread_address_ = 0;
  if (formula.base == Formula::kNone) return false;
  const uintptr_t start = formula.base == Formula::kFrameBase ? base : frame_.values[formula.base];
  const bool has_index = formula.index >= 0 && formula.index < Registers::kCount;
  const uintptr_t index = has_index ? frame_.values[formula.index] : 0;
  if (start == Registers::kUnknown || index == Registers::kUnknown) return false;
  value = start + index * formula.scale + formula.offset;
  if (!formula.is_loaded) return true;
  if (const uintptr_t address = value; !memory_.load(address, value)) {
    unread_address_ = address;
    return false;
  }
  value += formula.addend;
  return true;
}

Outcome Walk::apply(const FrameRule& rule, Registers& caller) {
  if (rule.kind == FrameRule::kRoot) return WalkEnd::kRoot;
  if (rule.base.base == Registers::kFp && frame_.fp() == Registers::kUnknown)
    guess_frame_pointer(return_address_from_frame_pointer(rule));
  caller = frame_;
  caller.interrupted = rule.kind == FrameRule::kInterruption;
  uintptr_t base = 0;
  if (!evaluate(rule.base, Registers::kUnknown, base) ||
      !evaluate(rule.return_address, base, caller.values[Registers::kIp])) {
    const bool is_beyond_copy = !memory_.is_whole() && may_be_code(unread_address_);
    return is_beyond_copy ? WalkEnd::kCut : WalkEnd::kFailed;
  }
  caller.values[Registers::kSp] = base;
  for (const auto& [number, formula] : rule.restored) {
    if (evaluate(formula, base, caller.values[number])) continue;
    // In an epilogue, the tables still give the place of a register that has been popped. That is below the
    // stack pointer, where a copy does not reach.
    const bool is_popped = unread_address_ != 0 && frame_.sp() - unread_address_ <= cpu::kRedZone;
    caller.values[number] = is_popped ? frame_.values[number] : Registers::kUnknown;
  }
  cpu::finish_step(rule, caller);
  // A caller is further up the stack, unless it is on another. A function that switches stacks cannot find
  // its way back by the stack pointer alone.
  const bool may_switch = rule.base.base != Registers::kSp || rule.base.is_loaded || caller.sp() != base;
  const bool has_moved = caller.sp() > frame_.sp() ||
                         (caller.sp() < frame_.sp() && may_switch && ++switches_ <= kMostSwitches) ||
                         (caller.sp() == frame_.sp() && frame_.interrupted && !caller.interrupted);
  return has_moved ? std::nullopt : Outcome(WalkEnd::kFailed);
}

// The kernel's copy of a stack ends at the first page that is not mapped, as part of a large frame may never
// be. Reading such a page from here maps the kernel's page of zeros, and later copies go on past it.
void Walk::map_untouched_pages() {
  constexpr uintptr_t kLargestCopy = 64 << 10;
  if (unread_address_ - frames_.front().sp > kLargestCopy) return;
  char byte = 0;
  // A large frame that has its record at the bottom has been left already.
  const uintptr_t start = cpu::kIsFrameRecordOnTop ? frame_.sp() : frames_.front().sp;
  uintptr_t page = cpu::page_start(start) + cpu::page_size();
  while (page + cpu::page_size() <= unread_address_ && memory_.read(page, byte)) page += cpu::page_size();
}

bool Walk::may_return_to(uintptr_t address) {
  const Code::Place place = find(address - 1);
  return place.rules != nullptr ? place.rules->may_return_to(address - place.bias) : place.is_code;
}

Walk Walk::trial_from(const Registers& registers, std::vector<StackFrame>& frames) const {
  Walk trial(registers, memory_, code_, frames);
  trial.is_trial_ = true;
  trial.is_frame_certain_ = is_frame_certain_;
  trial.may_search_ = trial.may_guess_ = false;
  return trial;
}

bool Walk::lacks_return_address(const FrameRule& rule) const {
  return rule.kind == FrameRule::kCall && frames_.size() == 1 && memory_.is_whole() && !is_trial_ &&
         rule.return_address == Formula::sum(cpu::kReturnRegister, 0) &&
         frame_.values[cpu::kReturnRegister] == Registers::kUnknown;
}

// The frames from `start` on, if they reach a root.
std::vector<StackFrame> Walk::frames_to_root(const Registers& start) const {
  std::vector<StackFrame> frames;
  Walk trial = trial_from(start, frames);
  trial.may_guess_ = true;
  if (trial.run() != WalkEnd::kRoot) frames.clear();
  return frames;
}

// The return address of the leaf, given that its caller returns to `outer`. If the call before `outer` does
// not tell who that is, only the size of its frame can, so just one function of the leaf's module may fit.
std::optional<uintptr_t> Walk::find_return_address(uintptr_t outer, uintptr_t outer_fp) {
  Registers leaf = frame_;
  const auto fits = [&](uintptr_t address, bool checks_record) {
    leaf.values[cpu::kReturnRegister] = address;
    const std::vector<StackFrame> frames = frames_to_root(leaf);
    if (frames.size() < (checks_record ? 4 : 3) || outer - frames[2].address > 1) return false;
    // A frame of the wrong size can skip others and still lead to the root. The saved frame pointer shows
    // that.
    return !checks_record || (outer_fp >= frames[2].sp && outer_fp < frames[3].sp);
  };
  for (const uintptr_t address : possible_callers(code_, memory_, leaf.ip(), outer)) {
    if (fits(address, false)) return address;
  }
  const Code::Place place = find(leaf.ip());
  std::optional<uint64_t> found;
  for (const uint64_t address : place.rules->calls_of(leaf.ip() - place.bias)) {
    const auto function = place.rules->function_at(address - 1);
    if (!function || (found && function->contains(*found - 1)) || !fits(address + place.bias, true)) continue;
    if (std::exchange(found, address)) return std::nullopt;
  }
  return found ? std::optional(*found + place.bias) : std::nullopt;
}

// /proc does not tell a blocked thread's link register, and a leaf function has its return address nowhere
// else. The caller has saved its own, though. If that does not show who the caller is, it is left out.
Outcome Walk::find_lost_caller(const FrameRule& rule) {
  constexpr uintptr_t kSearched = 32 << 10;
  const uintptr_t sp = frame_.sp();
  std::vector<StackFrame> no_frames;
  Registers caller{};
  uintptr_t word = 0;
  for (uintptr_t slot = sp; slot < sp + kSearched && memory_.load(slot, word); slot += sizeof slot) {
    const uintptr_t outer = cpu::code_address(word);
    if (!trial_from(frame_, no_frames).may_return_to(outer)) continue;
    if (!memory_.load(slot - cpu::kReturnAddressOffset, word)) continue;
    const std::optional<uintptr_t> address = find_return_address(outer, word);
    frame_.values[address ? cpu::kReturnRegister : Registers::kFp] =
        address.value_or(slot - cpu::kReturnAddressOffset);
    if (!apply(address ? rule : frame_pointer_rule(), caller) &&
        (address || !frames_to_root(caller).empty())) {
      frame_ = caller;
      return std::nullopt;
    }
    frame_.values[Registers::kFp] = Registers::kUnknown;
  }
  return WalkEnd::kFailed;
}

// /proc does not tell a blocked thread's frame pointer, and no callee may have saved it. So search the stack,
// above what the function's prologue reserves, for a frame record from which the walk reaches a root.
void Walk::guess_frame_pointer(intptr_t return_address_offset) {
  constexpr uintptr_t kSearched = 32 << 10;
  if (!may_guess_) return;
  const uintptr_t address = frames_.back().address;
  const Code::Place place = find(address);
  const uintptr_t lowest =
      frame_.sp() + (place.rules == nullptr ? 0 : place.rules->least_frame_size(address - place.bias));
  std::vector<StackFrame> frames;
  uintptr_t caller = 0;
  for (uintptr_t fp = lowest; fp < lowest + kSearched && memory_.load(fp + return_address_offset, caller);
       fp += sizeof fp) {
    Walk trial = trial_from(frame_, frames);
    if (!trial.may_return_to(cpu::code_address(caller))) continue;
    frames.clear();
    trial.frame_.values[Registers::kFp] = fp;
    if (trial.run() != WalkEnd::kRoot) continue;
    frame_.values[Registers::kFp] = fp;
    return;
  }
  may_guess_ = false;
}

}  // namespace

WalkEnd walk(const Registers& registers, StackMemory& memory, Code& code, std::vector<StackFrame>& frames,
             std::vector<Registers>* frame_registers) {
  frames.clear();
  return Walk(registers, memory, code, frames).run(frame_registers);
}

}  // namespace gyre::stacks
