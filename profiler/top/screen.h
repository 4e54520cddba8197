#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "platform/unique_fd.h"

namespace gyre::top {

// The terminal, through ncurses.
//
// A process that is killed cannot give the terminal back. So a child waits for this process to end, and does
// that if this one has not.
class Screen {
 public:
  enum class Look : uint8_t { kPlain, kBold, kDim, kInverse };
  // Any other key is its byte.
  enum Key : int {
    kNoKey = -1,
    kEscape = 27,
    kUp = 256,
    kDown,
    kPageUp,
    kPageDown,
    kHome,
    kEnd,
    kEnter,
    kErase,
    kQuit
  };

  // Throws an Error if the terminal is of an unknown type.
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  size_t width() const;
  size_t height() const;

  void blank();
  // The text must be harmless for a terminal. It is cut at the edge.
  void put(size_t row, const std::string& text, Look look = Look::kPlain);
  void show();

  // Waits until the deadline. A resize gives kNoKey, and a signal to end, or a terminal that has gone, kQuit.
  int next_key(int64_t deadline);

 private:
  UniqueFd signals_;
  UniqueFd guard_;  // the child leaves the terminal alone once a byte has come through this
};

}  // namespace gyre::top
