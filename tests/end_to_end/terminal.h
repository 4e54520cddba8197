#pragma once

#include <fmt/format.h>

#include "tests/end_to_end/end_to_end.h"

namespace gyre::test {

// An interactive bash on a pseudo-terminal.
class Terminal {
 public:
  explicit Terminal(const RunOptions& options)
      : script_({"script", "--quiet", "--command", "exec bash --norc --noediting -i", "/dev/null"}, options) {
  }

  void type(const std::string& line) const { script_.write(line + "\n"); }
  void press(char key) const { script_.write({&key, 1}); }
  void await(const std::string& text) const { script_.await_out(text); }
  std::string screen() const { return script_.out(); }

  // The status of the last command, from whichever shell reads the terminal next.
  int status() {
    type(fmt::format("printf 'status%s=%s;%s\\n' {0} $? {0}", ++questions_));
    const std::string text = script_.await_out(fmt::format(";{}\r", questions_));
    return std::stoi(text.substr(text.find('=', text.find(fmt::format("status{}=", questions_))) + 1));
  }

 private:
  Process script_;
  int questions_ = 0;
};

}  // namespace gyre::test
