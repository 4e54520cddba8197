#include "profiler/top/top.h"

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"
#include "profiler/top/screen.h"

namespace gyre::top {
namespace {

using clock::kMillisecond;
using clock::kSecond;

// A large recording is refreshed less often, so that watching it takes no more than a fiftieth of a core.
constexpr int64_t kShortestPause = kSecond, kLongestPause = 10 * kSecond;
constexpr int64_t kPauseForEachNanosecond = 50;
constexpr int64_t kPauseAtStart = 300 * kMillisecond;

constexpr size_t kLinesAboveRows = 4, kLinesBelowRows = 2;
constexpr const char* kKeys =
    "c CPU  w waits  m memory  o own  t threads  / search  Enter callers  s save  q quit";

class Session {
 public:
  Session(Feed& feed, View view, const model::OwnRules& rules)
      : feed_(feed), view_(std::move(view)), rules_(rules) {}

  void run() {
    for (;;) {
      if (clock::now() >= next_refresh_) refresh();
      if (has_ended_ && !snapshot_) return;
      draw();
      const int key = screen_.next_key(std::min(next_refresh_, clock::now() + kLongestPause));
      if (key == Screen::kQuit || (key == 'q' && !is_typing_)) return;
      if (key == Screen::kNoKey) continue;
      message_.clear();
      if (!move_cursor(key)) is_typing_ ? type(key) : obey(key);
    }
  }

 private:
  void refresh() {
    const int64_t start = clock::now();
    has_ended_ = feed_.has_ended();
    try {
      if (!is_paused_) snapshot_.emplace(feed_.fetch(), rules_);
      problem_.clear();
    } catch (const Error& error) {
      problem_ = error.what();
    }
    // The first refresh after new code has run also reads its symbols, so one slow refresh says little.
    const int64_t cost = clock::now() - start;
    const int64_t pause =
        std::clamp(kPauseForEachNanosecond * std::min(cost, std::exchange(last_cost_, cost)), kShortestPause,
                   kLongestPause);
    next_refresh_ = has_ended_ ? INT64_MAX : clock::now() + (snapshot_ ? pause : kPauseAtStart);
    remake_table();
  }

  // The cursor stays on its item once the user has moved it.
  void remake_table() {
    const std::optional<Item> chosen = cursor_ > 0 ? std::optional(table_.items[cursor_]) : std::nullopt;
    if (snapshot_) table_ = snapshot_->table(view_);
    const auto found = std::ranges::find(table_.items, chosen);
    cursor_ = found == table_.items.end() ? 0 : found - table_.items.begin();
  }

  size_t room() const {
    return std::max(screen_.height(), kLinesAboveRows + kLinesBelowRows + 1) - kLinesAboveRows -
           kLinesBelowRows;
  }

  std::string status() const {
    if (is_typing_) return fmt::format("Search: {}_", view_.search);
    if (!message_.empty()) return message_;
    if (has_ended_) return "The recording has ended. These are its last samples.";
    if (is_paused_) return "Paused: Space goes on";
    return problem_;
  }

  void draw() {
    using Look = Screen::Look;
    first_row_ = std::clamp(first_row_, std::max(cursor_ + 1, room()) - room(), cursor_);
    screen_.blank();
    screen_.put(0, snapshot_ ? printable(table_.summary) : "Waiting for the first samples");
    screen_.put(1, printable(table_.title), Look::kBold);
    const std::vector<std::string> lines = lay_out(table_, screen_.width(), first_row_, room());
    if (!lines.empty()) screen_.put(kLinesAboveRows - 1, lines.front(), Look::kBold);
    for (size_t line = 1; line < lines.size(); ++line) {
      const size_t row = first_row_ + line - 1;
      const Look look = table_.rows[row].style == report::Style::kDim ? Look::kDim : Look::kPlain;
      screen_.put(kLinesAboveRows - 1 + line, lines[line], row == cursor_ ? Look::kInverse : look);
    }
    screen_.put(screen_.height() - 2, printable(status()));
    screen_.put(screen_.height() - 1, kKeys, Look::kInverse);
    screen_.show();
  }

  bool move_cursor(int key) {
    const auto page = static_cast<int64_t>(room());
    const auto rows = static_cast<int64_t>(table_.rows.size());
    const std::map<int, int64_t> steps = {{Screen::kUp, -1},        {Screen::kDown, 1},
                                          {Screen::kPageUp, -page}, {Screen::kPageDown, page},
                                          {Screen::kHome, -rows},   {Screen::kEnd, rows}};
    if (!steps.contains(key)) return false;
    cursor_ = std::max<int64_t>(std::min(static_cast<int64_t>(cursor_) + steps.at(key), rows - 1), 0);
    return true;
  }

  void type(int key) {
    if (key == Screen::kEscape) view_.search.clear();
    if (key == Screen::kEscape || key == Screen::kEnter) {
      is_typing_ = false;
    } else if (key == Screen::kErase) {
      // The later bytes of a character go with its first.
      while (!view_.search.empty() && (view_.search.back() & 0xc0) == 0x80) view_.search.pop_back();
      if (!view_.search.empty()) view_.search.pop_back();
    } else if (key >= ' ') {
      view_.search += static_cast<char>(key);
    }
    remake_table();
  }

  void obey(int key) {
    if (key == 'c') view_.measure = Measure::kCpu;
    if (key == 'w') view_.measure = Measure::kWaits;
    if (key == 'm') view_.measure = view_.measure == Measure::kLive ? Measure::kAllocated : Measure::kLive;
    if (key == 't') view_.lists_threads = !view_.lists_threads;
    if (key == '/') is_typing_ = true;
    if (key == ' ') is_paused_ = !is_paused_;
    if (key == 's') save();
    if (key == 'o') {
      view_.is_own = !view_.is_own;
      view_.callees.resize(std::min<size_t>(view_.callees.size(), 1));  // their callers differ now
    }
    if (key == Screen::kEnter && !table_.items.empty()) go_into(table_.items[cursor_]);
    if (key == Screen::kEscape || key == Screen::kErase) go_back();
    remake_table();
  }

  void go_into(const Item& item) {
    if (std::exchange(view_.lists_threads, false)) {
      view_.thread = item;
    } else {
      view_.callees.push_back(item);
    }
    view_.search.clear();
    cursor_ = 0;
  }

  void go_back() {
    if (!view_.search.empty()) return view_.search.clear();
    if (std::exchange(view_.lists_threads, false)) return;
    view_.callees.empty() ? view_.thread.reset() : view_.callees.pop_back();
  }

  void save() try { message_ = "Saved " + feed_.save(); } catch (const std::exception& error) {
    message_ = error.what();
  }

  Feed& feed_;
  View view_;
  const model::OwnRules& rules_;
  Screen screen_;
  std::optional<Snapshot> snapshot_;
  Table table_;
  size_t cursor_ = 0;
  size_t first_row_ = 0;
  int64_t next_refresh_ = clock::now() + kPauseAtStart;
  int64_t last_cost_ = 0;
  bool has_ended_ = false;
  bool is_paused_ = false;
  bool is_typing_ = false;
  std::string problem_;  // of the last refresh
  std::string message_;  // until the next key
};

}  // namespace

void watch(Feed& feed, View view, const model::OwnRules& rules) {
  Session(feed, std::move(view), rules).run();
}

void print_once(Feed& feed, const View& view, const model::OwnRules& rules, int64_t duration,
                size_t most_rows) {
  for (const int64_t end = clock::now() + duration; clock::now() < end && !feed.has_ended();) usleep(20'000);
  const Table table = Snapshot(feed.fetch(), rules).table(view);
  fmt::print("{}\n{}\n", printable(table.summary), printable(table.title));
  for (const std::string& line : lay_out(table, report::standard_output_terminal().width, 0, most_rows))
    fmt::print("{}\n", line);
  if (std::fflush(stdout) != 0) fail_errno("cannot write the standard output");
}

}  // namespace gyre::top
