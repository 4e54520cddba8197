#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

// Allocations are sampled by bytes, with a mean distance of D bytes between samples. A block of s bytes is
// picked with the probability s / D, or always if s >= D. Counting a picked block as max(s, D) bytes then
// gives unbiased totals.
//
// The sampling is stratified. The blocks of each power of two in size form a separate stream of bytes. Each
// stream is cut into stretches of D bytes, and one random point in each stretch picks the block that it falls
// in. So the total of a size class is right to within one sample, and a periodic program cannot fall into
// step with the points.
//
// All arithmetic is in integers, since floating point would raise exception flags that the program can see.
namespace gyre::buffer {

// Two values of the distance D, which is never above 2^32.
constexpr uint64_t kEveryBlock = 1;
constexpr uint64_t kUsualDistance = 512 << 10;

constexpr uint64_t sample_weight(uint64_t size, uint64_t distance) { return std::max(size, distance); }

// Decides which of one thread's allocations are sampled. It must always be used with the same distance.
class ByteSampler {
 public:
  ByteSampler() = default;
  explicit ByteSampler(uint64_t seed) : state_(seed) { state_ = next_random(); }

  // The fast path: returns true if the block is certainly not sampled. Otherwise it changes nothing, and
  // `picks` decides.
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
    // The block reaches into the next stretch. It can be sampled only once, so it must not contain the points
    // of both. To keep the next point uniform on average, a block that has missed the first point gets a
    // higher chance of the second.
    const uint64_t overhang = size - left;
    clear = distance - overhang;
    if (!has_point && random_below(distance - left) < overhang) return true;
    from_point = 1 + random_below(clear);
    clear -= from_point;
    return has_point;
  }

 private:
  static constexpr unsigned kStreams = 16;  // few, since a library that is loaded late gets little static TLS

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

  // The rest of each stream's stretch, in two parts: the bytes before its point, and the bytes from the point
  // on. Once the point has been passed, all the rest is in `clear_`.
  uint32_t clear_[kStreams] = {};
  uint32_t from_point_[kStreams] = {};
  uint64_t state_ = 0;
};

}  // namespace gyre::buffer
