#include "profiler/top/screen.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <termios.h>

#include <clocale>
#include <csignal>
#include <cstring>

#include "platform/error.h"
#include "platform/signal_safe/clock.h"
#include "platform/text.h"

// Its other macros have everyday names, such as `clear` and `move`.
#define NCURSES_NOMACROS
#include <curses.h>

namespace gyre::top {
namespace {

constexpr int kEscapeDelayMilliseconds = 50;

termios terminal_modes() {
  termios modes{};
  tcgetattr(STDIN_FILENO, &modes);
  return modes;
}

// What returns the terminal to its ordinary screen, cursor and keys.
std::string leaving_sequence() {
  std::string sequence;
  for (const char* capability : {"sgr0", "cnorm", "rmkx", "rmcup"}) {
    if (const char* text = tigetstr(capability)) sequence.append(text, std::strcspn(text, "$"));
  }
  return sequence;
}

UniqueFd start_guard(const termios& original) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail_errno("cannot use the terminal");
  const UniqueFd reading(ends[0]);
  UniqueFd writing(ends[1]);
  const termios ours = terminal_modes();
  const std::string sequence = leaving_sequence();
  if (fork() != 0) return writing;

  writing.reset();
  setsid();
  char byte = 0;
  if (TEMP_FAILURE_RETRY(read(reading.get(), &byte, 1)) == 0) {
    // By now the shell may have set modes of its own.
    const termios now = terminal_modes();
    if (now.c_lflag == ours.c_lflag && now.c_oflag == ours.c_oflag)
      tcsetattr(STDIN_FILENO, TCSANOW, &original);
    std::ignore = write(STDOUT_FILENO, sequence.data(), sequence.size());
  }
  _exit(0);
}

int translate(int key) {
  constexpr std::pair<int, int> kKeys[] = {
      {KEY_UP, Screen::kUp},          {KEY_DOWN, Screen::kDown},       {KEY_PPAGE, Screen::kPageUp},
      {KEY_NPAGE, Screen::kPageDown}, {KEY_HOME, Screen::kHome},       {KEY_END, Screen::kEnd},
      {KEY_ENTER, Screen::kEnter},    {'\n', Screen::kEnter},          {KEY_RIGHT, Screen::kEnter},
      {KEY_LEFT, Screen::kEscape},    {KEY_BACKSPACE, Screen::kErase}, {'\b', Screen::kErase},
      {0x7f, Screen::kErase}};
  for (const auto& [theirs, ours] : kKeys) {
    if (key == theirs) return ours;
  }
  return key <= UINT8_MAX ? key : Screen::kNoKey;
}

}  // namespace

Screen::Screen() {
  sigset_t ending;
  sigemptyset(&ending);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&ending, signal);
  sigprocmask(SIG_BLOCK, &ending, nullptr);
  signals_.reset(signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK));

  std::setlocale(LC_CTYPE, "C.UTF-8");  // as all of gyre's text is
  const termios original = terminal_modes();
  if (newterm(nullptr, stdout, stdin) == nullptr) {
    const char* type = std::getenv("TERM");
    fail("this system does not know the terminal type '{}': set TERM, or pipe the output to get one table",
         printable(type != nullptr ? type : ""));
  }
  cbreak();
  noecho();
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(kEscapeDelayMilliseconds);
  guard_ = start_guard(original);
  curs_set(0);
}

Screen::~Screen() {
  endwin();
  std::ignore = write(guard_.get(), "", 1);
}

size_t Screen::width() const { return getmaxx(stdscr); }
size_t Screen::height() const { return getmaxy(stdscr); }

void Screen::blank() { werase(stdscr); }

void Screen::put(size_t row, const std::string& text, Look look) {
  constexpr attr_t kAttributes[] = {A_NORMAL, A_BOLD, A_DIM, A_REVERSE};
  if (wmove(stdscr, static_cast<int>(row), 0) == ERR) return;
  winsstr(stdscr, text.c_str());  // which, unlike adding text, never wraps
  wchgat(stdscr, -1, kAttributes[static_cast<size_t>(look)], 0, nullptr);
}

void Screen::show() { wrefresh(stdscr); }

int Screen::next_key(int64_t deadline) {
  int key = wgetch(stdscr);
  if (key == ERR) {
    pollfd awaited[] = {{signals_.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    const timespec left = clock::to_timespec(std::max<int64_t>(deadline - clock::now(), 0));
    ppoll(awaited, std::size(awaited), &left, nullptr);
    if (awaited[0].revents != 0 || (awaited[1].revents & (POLLHUP | POLLERR)) != 0) return kQuit;
    key = wgetch(stdscr);
  }
  return translate(key);
}

}  // namespace gyre::top
