#include "platform/io/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "platform/signal_safe/clock.h"
#include "platform/text.h"

namespace gyre {
namespace {

constexpr int64_t kQuietTime = 500 * clock::kMillisecond;
constexpr int64_t kRedrawTime = 100 * clock::kMillisecond;

}  // namespace

Progress::Progress(const std::string& label)
    : label_(isatty(STDERR_FILENO) != 0 ? printable(label) : ""),
      start_(clock::now()),
      next_draw_(start_ + kQuietTime) {}

Progress::~Progress() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void Progress::update(uint64_t done, uint64_t total) {
  const int64_t now = clock::now();
  if (label_.empty() || now < next_draw_) return;
  next_draw_ = now + kRedrawTime;
  drawn_ = true;
  const double amount = total == 0 ? (now - start_) / 1e9 : 100.0 * std::min(done, total) / total;
  // Wrapping is off while the line is drawn, or a long label would scroll.
  std::fprintf(stderr, "\r\x1b[K\x1b[?7l%3.0f%s %s\x1b[?7h", amount, total == 0 ? "s" : "%", label_.c_str());
}

}  // namespace gyre
