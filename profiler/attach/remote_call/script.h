#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/cpu/trace/call_stub.h"

namespace gyre::attach {

// A list of function calls for a thread of the target to make, with the data that they use.
//
// The script is built here with offsets, since its address in the target is not known yet. `image` turns the
// offsets into addresses. The call stub then makes the calls in order, and stores each result in the data,
// where later calls can use it as an argument and gyre can read it afterwards.
class Script {
 public:
  // A location in the script's data. As an argument of a call, it passes the address of that location.
  struct Place {
    size_t offset;
  };
  // A word in the script's data. As an argument of a call, it passes the value that the word holds by then.
  struct Word {
    size_t offset;
  };

  class Argument {
   public:
    // NOLINTBEGIN(google-explicit-constructor)
    Argument(uint64_t number) : kind_(kNumber), value_(number) {}
    Argument(Place place) : kind_(kPlace), value_(place.offset) {}
    Argument(Word word) : kind_(kWord), value_(word.offset) {}
    // NOLINTEND(google-explicit-constructor)

   private:
    friend Script;
    enum { kNumber, kPlace, kWord } kind_;
    uint64_t value_;
  };

  // The result of a call that was skipped.
  static constexpr int64_t kSkipped = -1;

  Script();

  Place reserve(size_t size);
  Place add_text(std::string_view text);  // adds a terminating null
  template <class T>
  Place add(std::span<const T> items) {
    return add_text({reinterpret_cast<const char*>(items.data()), items.size_bytes()});
  }
  // Stores a pointer to `target` at `offset` bytes into `holder`.
  void point(Place holder, size_t offset, Place target);

  Word word_for(Argument argument);
  // Adds a call, and returns the word that will hold its result. The call is skipped if `function` is null.
  Word call(Argument function, std::initializer_list<Argument> arguments);
  // The calls added from here on are skipped unless the int in `failure` is 0 when the script runs.
  void skip_rest_if(Word failure) { unless_ = failure; }
  void stop_skipping() { unless_ = zero_; }

  // A lock probe is the start of a script, up to `last_call`, which only tests whether a lock is free. If it
  // blocks for longer than `timeout`, gyre makes the thread skip the rest of it. The last call returns 0, so
  // `result` is 0 after a probe that finished, and kSkipped after one that was abandoned.
  struct LockProbe {
    Word result;
    size_t last_call;
    int64_t timeout;
  };
  void end_probe(Word result, int64_t timeout) { probe_ = {result, calls_.size() - 1, timeout}; }
  const std::optional<LockProbe>& probe() const { return probe_; }

  // Is called for each system call that fails during the script, and may change its result. `address` is the
  // script's address in the target. It returns false when it needs to see no more calls.
  using Interceptor = std::function<bool(pid_t tid, uint64_t address, TracedRegisters& call)>;
  void intercept_failed_calls(Interceptor interceptor) { interceptor_ = std::move(interceptor); }
  const Interceptor& interceptor() const { return interceptor_; }

  // Holds the address of the thread's saved signal mask. A call can change that mask before it is restored.
  Word mask_address() const { return mask_address_; }
  // A timespec for timed locks: a few milliseconds after the script's start, on the real-time clock.
  Place deadline() const { return deadline_; }

  // These read the script's data, which after a run holds what the calls have written.
  template <class T>
  T get(size_t offset) const {
    return get<T>(Place{offset}, 1).front();
  }
  template <class T>
  std::vector<T> get(Place place, size_t count) const {
    std::vector<T> items(count);
    std::memcpy(items.data(), &data_[place.offset], count * sizeof(T));
    return items;
  }
  int int_result(Word word) const { return get<int>(word.offset); }
  std::string text(Place place) const { return &data_[place.offset]; }

  // For the code that runs the script. Its image in the target is the data, followed by the calls.
  size_t size() const { return data_.size() + (calls_.size() + 1) * sizeof(cpu::StubCall); }
  size_t first_call_offset() const { return data_.size(); }
  std::string image(uint64_t address, uint64_t mask_address) const;
  std::span<char> data() { return data_; }

 private:
  std::string data_;
  std::vector<size_t> pointers_;      // the words that `image` turns from offsets into addresses
  std::vector<cpu::StubCall> calls_;  // these hold offsets too, until `image`
  std::optional<LockProbe> probe_;
  Interceptor interceptor_;
  Word zero_;
  Word unless_;
  Word mask_address_;
  Place deadline_;
};

}  // namespace gyre::attach
