#pragma once

#include <absl/container/flat_hash_set.h>

#include "platform/unique_fd.h"
#include "profiler/buffer/channel.h"

namespace gyre::collector {

// Whether the file has this size and cannot lose it. A process that shrank it would kill this one with
// SIGBUS.
bool is_sealed_at(const UniqueFd& file, size_t size);

// The collector's mapping of one channel. Its back is nearly all of its address space, and is mapped only
// while the process writes samples or markers.
class ChannelMapping {
 public:
  // Those whose backs are mapped.
  using Whole = absl::flat_hash_set<ChannelMapping*>;

  // Throws an Error unless `file` is a sealed channel.
  ChannelMapping(const UniqueFd& file, size_t ring_bytes, Whole& whole);
  ChannelMapping(const ChannelMapping&) = delete;
  ChannelMapping& operator=(const ChannelMapping&) = delete;
  ~ChannelMapping();

  // Its back may be missing.
  const buffer::Channel& front() const { return channel_; }
  // The back stays until `release_if_unused`, or this call on another mapping. Throws std::bad_alloc.
  const buffer::Channel& whole();
  void release_if_unused(int64_t now);

 private:
  size_t back_bytes() const { return buffer::Channel::size_for(ring_bytes_) - buffer::Channel::kFrontBytes; }
  bool map_back();
  void unmap_back();

  const size_t ring_bytes_;
  Whole& whole_;
  char* const front_;
  char* back_ = nullptr;
  buffer::Channel channel_;
  bool is_used_ = false;  // since `release_if_unused`
  int64_t last_use_ = 0;
};

}  // namespace gyre::collector
