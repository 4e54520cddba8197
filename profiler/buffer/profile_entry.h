#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace gyre::buffer {

enum class Tag : uint8_t {
  kThread = 1,  // begins a record: see RecordHeader
  kSeal,        // ends a record: a hash of its words and its position
  kSample,      // a SampleKind
  kTime,        // the low bits of the monotonic clock
  kMarker,      // a position in the marker store

  // A stack, from the innermost frame out.
  kLocation,       // a module's id, and the low bits of an address in it
  kLooseLocation,  // an address in no module
  kCodeLocation,   // begins a label: the length of its name, which follows
  kDynamicString,  // up to seven bytes of text
  kLine,           // the source line of the preceding label
  kCategory,       // the length of the preceding label's category, which follows
  kGap,            // a Gap, where frames are missing
  kScriptFrame,    // a frame of a language runtime: its function's id, and its line
  // The length of a FunctionRow, which follows. These come before the frames, and have the ids from
  // Names::kFirstTemporary on, in this stack alone.
  kFunction,

  // Values that belong to a sample.
  kCpuTime,         // the nanoseconds that the sample stands for
  kResponsiveness,  // nanoseconds since the thread's last heartbeat
  kFrameNumber,
  kLock,  // an address in LockWatch: of a lock that a sample's thread holds, or of a futex that is woken

  // See hand_over.h.
  kAnchor,
  kHandOver,
  kRegister,
  kStackWord,
  kStackEnd,
  kFrameRecord,
  kModule,
};

enum class SampleKind : uint8_t {
  kPerfClock,   // in user mode
  kCpuTimer,    // in user mode, while the thread has no perf clock
  kSystemCall,  // just after a system call
  kPageFault,
  kNotSampled,  // CPU time that passed while the signal was blocked
};

enum class Gap : uint8_t { kFramesCut, kUnwindingFailed, kRuntimeFramesLost };

// A tag and a payload in one word.
class ProfileEntry {
 public:
  static constexpr int kPayloadBits = 56;
  static constexpr uint64_t kPayloadMask = (uint64_t{1} << kPayloadBits) - 1;

  ProfileEntry() = default;
  constexpr explicit ProfileEntry(uint64_t word) : word_(word) {}
  template <class Payload>
  constexpr ProfileEntry(Tag tag, Payload payload)
      : word_(static_cast<uint64_t>(tag) << kPayloadBits | (static_cast<uint64_t>(payload) & kPayloadMask)) {}

  constexpr uint64_t word() const { return word_; }
  constexpr Tag tag() const { return static_cast<Tag>(word_ >> kPayloadBits); }
  constexpr uint64_t payload() const { return word_ & kPayloadMask; }
  bool operator==(const ProfileEntry&) const = default;

  // The entry for a frame at `address`. `module` is 0 for an address in no module.
  static constexpr ProfileEntry location(uint16_t module, uintptr_t address) {
    if (module == 0) return {Tag::kLooseLocation, address};
    return {Tag::kLocation, uint64_t{module} << kAddressBits | (address & kAddressMask)};
  }
  constexpr uint16_t module() const { return payload() >> kAddressBits; }
  constexpr uint64_t offset_from(uintptr_t module_start) const {
    return (word_ - module_start) & kAddressMask;
  }

  static constexpr ProfileEntry script_frame(uint32_t function, uint32_t line) {
    return {Tag::kScriptFrame, uint64_t{function} << kLineBits | (line >> kLineBits == 0 ? line : 0)};
  }
  constexpr uint32_t function() const { return payload() >> kLineBits; }
  constexpr uint32_t line() const { return payload() & ((1 << kLineBits) - 1); }

  // Whether it is a whole frame by itself, as a part of a label is not.
  constexpr bool is_frame() const {
    return tag() == Tag::kLocation || tag() == Tag::kLooseLocation || tag() == Tag::kGap ||
           tag() == Tag::kScriptFrame;
  }

  // Decodes a kTime entry. Its 56 bits wrap after two years, so the result is the matching time that is
  // nearest to `other`.
  constexpr int64_t time_near(int64_t other) const {
    constexpr int kSpare = 64 - kPayloadBits;
    return other + (static_cast<int64_t>((word_ - other) << kSpare) >> kSpare);
  }

 private:
  static constexpr int kLineBits = 24;
  static constexpr int kAddressBits = 40;
  static constexpr uint64_t kAddressMask = (uint64_t{1} << kAddressBits) - 1;

  uint64_t word_;
};

// A dynamic string is text in a record: one entry with its length, followed by kDynamicString entries with
// its bytes.
constexpr size_t kMaxDynamicString = 512;
constexpr size_t kChunkBytes = ProfileEntry::kPayloadBits / 8;

constexpr size_t dynamic_string_entries(size_t length) {
  return 1 + (length + kChunkBytes - 1) / kChunkBytes;
}

// Calls `use(word)` for each eight bytes of `bytes`, the last padded with zeros. Names are short, and for
// them this is several times as fast as a call of memcpy.
template <class Use>
[[gnu::always_inline]] inline void for_each_word(std::string_view bytes, Use use) {
  const auto load = [&]<class Part>(size_t offset, Part part) {
    std::memcpy(&part, bytes.data() + offset, sizeof part);
    return uint64_t{part};
  };
  const size_t size = bytes.size();
  const size_t rest = size % 8;
  for (size_t offset = 0; offset < size - rest; offset += 8) use(load(offset, uint64_t{}));
  if (rest == 0) return;
  if (size >= 8) return use(load(size - 8, uint64_t{}) >> (64 - 8 * rest));
  if (size >= 4) return use(load(0, uint32_t{}) | load(size - 4, uint32_t{}) << 8 * (size - 4));
  use(load(0, uint8_t{}) | load(size / 2, uint8_t{}) << 8 * (size / 2) |
      load(size - 1, uint8_t{}) << 8 * (size - 1));
}

// The longest prefix of at most `limit` bytes that does not end inside a UTF-8 character.
inline std::string_view cut_text(const char* text, size_t limit) {
  if (text == nullptr) return "";
  size_t length = strnlen(text, limit + 1);
  if (length <= limit) return {text, length};
  length = limit;
  while (length > limit - 3 && (text[length] & 0xc0) == 0x80) --length;
  return {text, length};
}

// Returns the end of what it wrote.
inline ProfileEntry* put_dynamic_string(ProfileEntry* out, Tag tag, std::string_view text) {
  *out++ = {tag, text.size()};
  for (size_t done = 0; done < text.size(); done += kChunkBytes) {
    uint64_t chunk = 0;
    std::memcpy(&chunk, text.data() + done, std::min(kChunkBytes, text.size() - done));
    *out++ = {Tag::kDynamicString, chunk};
  }
  return out;
}

// Reads the dynamic string that begins at `next`, and moves `next` past it. A corrupt string is truncated.
inline std::string_view take_dynamic_string(const ProfileEntry*& next, const ProfileEntry* end,
                                            char (&text)[kMaxDynamicString]) {
  const size_t length = std::min<size_t>(next++->payload(), kMaxDynamicString);
  size_t done = 0;
  while (done < length && next != end && next->tag() == Tag::kDynamicString) {
    const uint64_t chunk = next++->payload();
    const size_t count = std::min(kChunkBytes, length - done);
    std::memcpy(text + done, &chunk, count);
    done += count;
  }
  return {text, done};
}

}  // namespace gyre::buffer
