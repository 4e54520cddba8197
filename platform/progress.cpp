#include "platform/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "platform/text.h"

namespace gyre {
namespace {

constexpr int64_t kQuietMs = 500;
constexpr int64_t kRedrawMs = 100;

int64_t now_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

Progress::Progress(const std::string& label)
    : label_(isatty(STDERR_FILENO) != 0 ? printable(label) : ""),
      start_ms_(now_ms()),
      next_draw_ms_(start_ms_ + kQuietMs) {}

Progress::~Progress() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void Progress::update(uint64_t done, uint64_t total) {
  const int64_t now = now_ms();
  if (label_.empty() || now < next_draw_ms_) return;
  next_draw_ms_ = now + kRedrawMs;
  drawn_ = true;
  const double amount = total == 0 ? (now - start_ms_) / 1e3 : 100.0 * std::min(done, total) / total;
  // Wrapping is off while the line is drawn, or a long label would scroll.
  std::fprintf(stderr, "\r\x1b[K\x1b[?7l%3.0f%s %s\x1b[?7h", amount, total == 0 ? "s" : "%", label_.c_str());
}

}  // namespace gyre
