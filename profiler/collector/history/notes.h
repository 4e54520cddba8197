#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

namespace gyre::collector {

// What the user should know about a recording. Each kind of thing is said once, and goes into every file.
class Notes {
 public:
  explicit Notes(std::function<void(const std::string&)> say) : say_(std::move(say)) {}

  void add(const std::string& kind, const std::string& text) {
    if (std::ranges::count(kinds_, kind) > 0) return;
    kinds_.push_back(kind);
    texts_.push_back(text);
    say_(text);
  }

  const std::vector<std::string>& all() const { return texts_; }

 private:
  std::function<void(const std::string&)> say_;
  std::vector<std::string> kinds_;
  std::vector<std::string> texts_;
};

}  // namespace gyre::collector
