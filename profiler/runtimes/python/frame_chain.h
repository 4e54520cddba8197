#pragma once

#include <atomic>

#include "profiler/runtimes/python/code_reader.h"

namespace gyre::runtimes::python {

// Where one process has the parts of CPython.
struct Places {
  Range module;
  Range loop;   // _PyEval_EvalFrameDefault, without the rarely run parts that the compiler has moved away
  Range state;  // _PyRuntime
};

// Pages in which frame objects have been found, by their address modulo the size. Zeroed memory is empty.
using FramePages = std::atomic<uintptr_t>[1024];

// What a PyThreadState says of its thread.
struct ThreadRecord {
  uintptr_t next, pthread, tid;
  uintptr_t head;        // the innermost frame or cframe
  uintptr_t chunk, top;  // of the stack of frames
};

// Follows the links from a thread's innermost frame to its outermost, and finds each frame's place among the
// native frames.
//
// A signal can arrive while the interpreter is linking or unlinking a frame, so the first links may lead to
// freed or unmapped memory. Therefore this pass reads no code object, and only memory that is certainly
// mapped. The chain is believed if it leads to its end, and each native call of the evaluation loop that it
// tells of is on the native stack. From then on its frames, but for the first few, keep their code alive.
class FrameChain {
 public:
  FrameChain(const Layout& layout, const Places& places, FramePages& pages, const Thread& thread,
             Memory& memory, Workspace& room)
      : layout_(layout), places_(places), pages_(pages), thread_(thread), memory_(memory), room_(room) {}

  // False if the chain cannot be believed.
  bool follow(const ThreadRecord& record);

  // They have no function and line yet: see CodeReader.
  std::span<Frame> frames() const { return {room_.frames, count_}; }
  // How many of the first frames may be half made or already dead.
  size_t doubtful() const { return doubtful_; }
  bool is_cut() const { return is_cut_; }
  // The address of the last frame, if there is any.
  uintptr_t outermost() const { return outermost_; }

 private:
  const char* view_outside_chunk(uintptr_t address, size_t size, bool is_first);
  bool take_frames(uintptr_t& address, uintptr_t end, uintptr_t* entry = nullptr);
  bool follow_cframes(uintptr_t cframe);
  bool follow_entry_frames(uintptr_t address);
  bool place_group(uintptr_t anchor);
  bool place_one_to_one();
  bool is_suspended(const char* frame) const;

  const Layout& layout_;
  const Places& places_;
  FramePages& pages_;
  const Thread& thread_;
  Memory& memory_;
  Workspace& room_;

  Range chunk_;      // the part of the stack of frames that is certainly mapped
  Range allocated_;  // the part of that which is in use
  uintptr_t outermost_ = 0;
  size_t steps_ = 0;
  size_t count_ = 0;
  size_t placed_ = 0;
  size_t next_native_ = 0;
  size_t doubtful_ = 0;
  bool is_cut_ = false;
};

}  // namespace gyre::runtimes::python
