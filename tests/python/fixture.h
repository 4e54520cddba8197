#pragma once

#include <filesystem>

#include "tests/end_to_end/end_to_end.h"
#include "tests/support/paths.h"

namespace gyre::test {

// These tests run Debian's Python, or the one that the variable TEST_PYTHON names.
class Python : public EndToEnd {
 protected:
  Python() {
    for (const auto& file : std::filesystem::directory_iterator(source_path("tests/python/programs"))) {
      if (file.path().extension() == ".py") programs_.copy(file.path());
    }
    program("tests/python/libnative.so");
  }

  static std::string python() {
    const char* chosen = std::getenv("TEST_PYTHON");
    return chosen != nullptr ? chosen : "/usr/bin/python3";
  }
  // What an expression prints as, with sys, sysconfig and ctypes imported.
  static std::string evaluate(const std::string& expression) {
    return output_of({python(), "-c", "import ctypes, sys, sysconfig; print(" + expression + ", end='')"});
  }
  static int minor_version() { return std::stoi(evaluate("sys.version_info.minor")); }

  static bool is_free_threaded() { return evaluate("sysconfig.get_config_var('Py_GIL_DISABLED')") == "1"; }
  static std::string shared_library() {
    return evaluate(
        "sysconfig.get_config_var('LIBDIR') + '/libpython' + sysconfig.get_config_var('LDVERSION') + "
        "'.so.1.0'");
  }

  Strings script(const std::string& name, const Strings& arguments = {}) const {
    return Strings{python(), programs_ / name} + arguments;
  }

  // The number of the first line of the program that has `text` in it.
  static bool is_python(const Frame& frame) { return frame.category == "Python"; }

  // The names from the outermost Python frame to the innermost, with a space after each. Each run of native
  // frames between them is one "+", unless it has a function of libnative.so.
  static std::string path_of(const Stack& stack) {
    std::string path;
    for (const Frame& frame : stack.frames) {
      if (is_python(frame) || (frame.library == "libnative.so" && frame.inline_depth == 0)) {
        path += frame.name + " ";
      } else if (!path.empty() && !path.ends_with("+ ")) {
        path += "+ ";
      }
    }
    return path.ends_with("+ ") ? path.substr(0, path.size() - 2) : path;
  }

  static Samples with_path(const Samples& samples, const std::string& pattern) {
    const testing::Matcher<std::string> matcher = testing::MatchesRegex(pattern + " ");
    return samples.where([&](const Sample& sample) { return matcher.Matches(path_of(*sample.stack)); });
  }
};

}  // namespace gyre::test
