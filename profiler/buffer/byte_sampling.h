#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

// Sampling by bytes, at a mean distance D. A block of s bytes has the chance s / D, or is certain if it is
// larger, and counting it as max(s, D) bytes leaves no bias.
//
// The blocks of each power of two in size form a stream of bytes of their own. It is cut into stretches of D,
// and a point at a random place in each picks one block. So a size's total is right to within one sample,
// and a function's is the more exact the more of a stream is its own. No period in a program can fall into
// step with the points.
//
// All of it is in integers: floating point would raise flags that the program can see.
namespace gyre::buffer {

// Distances. None is above 2^32.
constexpr uint64_t kEveryBlock = 1;
constexpr uint64_t kUsualDistance = 512 << 10;

constexpr uint64_t sample_weight(uint64_t size, uint64_t distance) { return std::max(size, distance); }

// One thread's way to the next points, for one distance.
class ByteSampler {
 public:
  ByteSampler() = default;
  explicit ByteSampler(uint64_t seed) : state_(seed) { state_ = next_random(); }

  // The fast path. If it returns false, nothing has changed, and `picks` decides.
  [[gnu::always_inline]] bool skips(uint64_t size) {
    uint32_t& clear = clear_[stream_of(size)];
    if (size > clear) return false;
    clear -= size;
    return true;
  }

  bool picks(uint64_t size, uint64_t distance) {
    if (size >= distance || distance == kEveryBlock) return true;
    uint32_t& clear = clear_[stream_of(size)];
    uint32_t& from_point = from_point_[stream_of(size)];
    const uint64_t left = uint64_t{clear} + from_point;
    if (skips(size)) return false;
    const bool has_point = from_point != 0;
    from_point = 0;
    if (size <= left) {
      clear = left - size;
      return true;
    }
    // The block reaches into the next stretch, and must not get both points. One that has missed the first
    // is the likelier to get the second, which so is as likely to be here as anywhere.
    const uint64_t overhang = size - left;
    clear = distance - overhang;
    if (!has_point && random_below(distance - left) < overhang) return true;
    from_point = 1 + random_below(clear);
    clear -= from_point;
    return has_point;
  }

 private:
  static constexpr unsigned kStreams = 16;  // a library that is attached has little thread-local memory

  [[gnu::always_inline]] static unsigned stream_of(uint64_t size) {
    return (std::countl_zero(size | 1) ^ 63U) % kStreams;
  }

  // SplitMix64.
  uint64_t next_random() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
  uint64_t random_below(uint64_t limit) {
    return static_cast<unsigned __int128>(next_random()) * limit >> 64;
  }

  // What is left of each stream's stretch: the bytes before its point, and the rest. If the point has been
  // passed, all are clear.
  uint32_t clear_[kStreams] = {};
  uint32_t from_point_[kStreams] = {};
  uint64_t state_ = 0;
};

}  // namespace gyre::buffer
