#pragma once

#include <array>
#include <span>

#include "profiler/formats/input/destination.h"

namespace gyre {

// Adds a file that has no timeline, but only a sum for each stack. Every function throws an Error that names
// the file if it passes one of the limits in json/limits.h.
class SumsBuilder {
 public:
  // What a sample says of where it was taken. Any of them may be empty.
  struct ThreadNames {
    std::string process, pid, thread, tid;

    bool operator==(const ThreadNames&) const = default;
  };
  // A stack that is being built from its root.
  struct Path {
    uint32_t stack = model::kNone;
    size_t depth = 0;
  };

  SumsBuilder(Destination& destination, const std::string& name);

  // The reader fills in the sample types and the default among them, before it adds any amount.
  model::File& file() { return file_; }
  uint32_t thread(const ThreadNames& names);
  // Adds frames, outermost first. `key` stands for just these frames throughout the file.
  void extend(Path& path, uint32_t key, std::span<const uint32_t> frames);
  // The stack may be kNone.
  void add(uint32_t thread, uint32_t type, model::Amount amount);
  void finish();

 private:
  void choose_default();

  Destination& destination_;
  model::Profile& profile_;
  model::File& file_;
  const size_t first_thread_, first_stack_;
  absl::flat_hash_map<std::pair<std::string, std::string>, uint32_t> processes_;
  absl::flat_hash_map<std::tuple<uint32_t, std::string, std::string>, uint32_t> threads_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> stacks_;  // by their caller and a key
  absl::flat_hash_map<std::array<uint32_t, 3>, uint32_t> amounts_;       // by thread, type and stack
};

}  // namespace gyre
