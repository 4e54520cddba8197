#include "profiler/collector/sources/hand_over_reader.h"

#include "profiler/buffer/hand_over.h"

namespace gyre::collector {

using buffer::NumberedWord;
using buffer::ProfileEntry;
using buffer::Tag;

HandOverReader::Entries HandOverReader::finish(Entries stack, StackDecoder::FindModule find_module) {
  const size_t split = std::ranges::find(stack, Tag::kHandOver, &ProfileEntry::tag) - stack.begin();
  if (split == stack.size()) return stack;
  read(stack.subspan(split), find_module);
  auto memory = stacks::StackMemory::of_words(words_, registers_.sp(), words_end_, process_.pid());
  splice(stack.first(split), stacks::walk(registers_, memory, *this, frames_));
  return whole_;
}

void HandOverReader::read(Entries hand_over, StackDecoder::FindModule find_module) {
  constexpr uintptr_t kUnknown = cpu::Registers::kUnknown;
  const NumberedWord first = NumberedWord::of(hand_over.front());
  last_sp_ = first.word;
  registers_ = cpu::Registers::of_frame(kUnknown, kUnknown, kUnknown, first.number != 0);
  words_.clear();
  modules_.clear();
  words_end_ = 0;
  uintptr_t address = 0;
  for (const ProfileEntry entry : hand_over) {
    const auto [number, word] = NumberedWord::of(entry);
    if (entry.tag() == Tag::kRegister && number < cpu::Registers::kCount) {
      registers_.values[number] = word;
      address = registers_.sp();
    } else if (entry.tag() == Tag::kStackWord) {
      address += number * sizeof word;
      words_.push_back({std::exchange(address, address + sizeof word), word == 0 ? kUnknown : word});
    } else if (entry.tag() == Tag::kStackEnd) {
      words_end_ = word;
    } else if (entry.tag() == Tag::kFrameRecord) {
      address = word;
    } else if (entry.tag() == Tag::kModule) {
      const auto id = static_cast<uint16_t>(word);
      if (const PlacedModule* placed = find_module(id)) modules_.emplace_back(id, *placed);
    }
  }
  std::ranges::sort(words_, {}, &stacks::StackMemory::Word::address);
}

// The library has written its last frame, a gap, and what it could not place. As in StackEncoder, whatever
// has an anchor goes just before the last frame whose stack pointer is not above that.
void HandOverReader::splice(Entries stack, stacks::WalkEnd end) {
  const ProfileEntry gap(Tag::kGap, buffer::Gap::kUnwindingFailed);
  const auto gap_place = std::ranges::find(stack, gap);
  whole_.assign(stack.begin(), gap_place);
  if (gap_place == stack.end() || whole_.empty()) return;
  const auto is_anchor = [](ProfileEntry entry) { return entry.tag() == Tag::kAnchor; };
  std::vector<std::pair<uintptr_t, Entries>> unplaced;
  for (auto mark = gap_place; mark != stack.end();) {
    const auto next = std::find_if(mark + 1, stack.end(), is_anchor);
    unplaced.emplace_back(is_anchor(*mark) ? mark->payload() : UINTPTR_MAX, Entries(mark + 1, next));
    mark = next;
  }
  std::ranges::stable_sort(unplaced, {}, [](const auto& part) { return part.first; });
  auto part = unplaced.begin();
  const auto place_below = [&](uintptr_t sp) {
    for (; part != unplaced.end() && part->first <= sp; ++part)
      whole_.insert(whole_.end(), part->second.begin(), part->second.end());
  };
  // The walk may have begun further in than the library's has ended.
  auto last = std::ranges::find(frames_, last_sp_, &StackFrame::sp);
  // Where a call pushes nothing, a leaf shares its stack pointer with its caller.
  if (frames_.end() - last > 1 && last[1].sp == last_sp_ &&
      whole_.back() == ProfileEntry::location(last[1].module, last[1].address))
    ++last;
  if (last != frames_.end() && last->module == 0) last = frames_.end();  // the modules could not be listed
  if (last == frames_.end()) end = stacks::WalkEnd::kFailed;
  for (auto frame = last; frame != frames_.end(); ++frame) {
    if (frame == last) whole_.pop_back();
    if (frame + 1 != frames_.end()) place_below(frame[1].sp - 1);
    whole_.push_back(ProfileEntry::location(frame->module, frame->address));
  }
  if (end != stacks::WalkEnd::kRoot)
    whole_.push_back(end == stacks::WalkEnd::kCut ? ProfileEntry(Tag::kGap, buffer::Gap::kFramesCut) : gap);
  const auto outside = std::ssize(whole_);
  place_below(UINTPTR_MAX);
  // Some runtimes cannot tell a frame's stack pointer. Such frames must not seem to be the root's callers.
  if (end != stacks::WalkEnd::kRoot) return;
  std::replace_if(
      whole_.begin() + outside, whole_.end(),
      [](ProfileEntry entry) { return entry.tag() == Tag::kScriptFrame; },
      ProfileEntry(Tag::kGap, buffer::Gap::kRuntimeFramesLost));
}

stacks::Code::Place HandOverReader::find(uintptr_t address, bool may_search) {
  for (const auto& [id, placed] : modules_) {
    if (address - placed.start < placed.module->identity().size)
      return {true, id, placed.module->unwind_rules(), placed.start - placed.module->first_address()};
  }
  const Place other = process_.code.find(address, may_search);
  return {.is_code = other.is_code && other.module == 0};
}

void HandOverReader::note_rule(uintptr_t ip, bool interrupted, uint16_t module, cpu::UnwindRule rule) {
  rule.module = module;
  const uint64_t key = RuleCache::key(ip, interrupted, 0);
  if (taught_.find(key) != std::bit_cast<uint64_t>(rule)) taught_.insert(key, rule);
}

}  // namespace gyre::collector
