#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "platform/x86_64/call_stub.h"

namespace gyre::attach {

// Calls for a thread of another process to make, and their data, laid out for wherever it will be mapped.
class Script {
 public:
  // An offset in the script's data. As an argument it stands for the address.
  struct Place {
    size_t offset;
  };
  // A word of the data. As an argument it stands for what the word holds by then.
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

  // What a call that was left out has for its result.
  static constexpr int64_t kLeftOut = -1;

  Script();

  Place reserve(size_t size);
  Place add_text(std::string_view text);  // with a null after it
  template <class T>
  Place add(std::span<const T> items) {
    return add_text({reinterpret_cast<const char*>(items.data()), items.size_bytes()});
  }
  // Makes the word at `offset` in `holder` the address of `target`.
  void point(Place holder, size_t offset, Place target);

  Word word_for(Argument argument);
  // A null function is left out.
  Word call(Argument function, std::initializer_list<Argument> arguments);
  // Leaves the calls from here on out unless the int that `failure` holds is 0.
  void go_on_unless(Word failure) { unless_ = failure; }
  void go_on_always() { unless_ = zero_; }

  // The calls so far only try whether a lock can be had. If they wait for `patience`, they are abandoned.
  // The last of them is to return 0, and so has kLeftOut for its result in that case.
  struct Trial {
    Word result;
    size_t last_call;
    int64_t patience;
  };
  void end_trial(Word result, int64_t patience) { trial_ = {result, calls_.size() - 1, patience}; }
  const std::optional<Trial>& trial() const { return trial_; }

  // Is shown each system call that fails, with the address of the script, until it returns false.
  using Mender = std::function<bool(pid_t tid, uint64_t address, TracedRegisters& call)>;
  void mend_failed_calls(Mender mender) { mender_ = std::move(mender); }
  const Mender& mender() const { return mender_; }

  // The address of the mask that the thread will go back to.
  Word mask_address() const { return mask_address_; }
  // The address of a timespec on the real-time clock, a few milliseconds after the script's start.
  Place deadline() const { return deadline_; }

  // After a run, the data is as the calls have left it.
  template <class T>
  T get(size_t offset) const {
    T value;
    std::memcpy(&value, &data_[offset], sizeof value);
    return value;
  }
  template <class T>
  std::vector<T> get(Place place, size_t count) const {
    std::vector<T> items(count);
    std::memcpy(items.data(), &data_[place.offset], count * sizeof(T));
    return items;
  }
  int int_result(Word word) const { return get<int>(word.offset); }
  std::string text(Place place) const { return &data_[place.offset]; }

  // For whoever runs it: the data and then the calls, for `address`.
  size_t size() const { return data_.size() + (calls_.size() + 1) * sizeof(cpu::StubCall); }
  size_t first_call_offset() const { return data_.size(); }
  std::string image(uint64_t address, uint64_t mask_address) const;
  std::span<char> data() { return data_; }

 private:
  std::string data_;
  std::vector<size_t> pointers_;      // the words that hold an offset, and are to hold its address
  std::vector<cpu::StubCall> calls_;  // with offsets
  std::optional<Trial> trial_;
  Mender mender_;
  Word zero_;
  Word unless_;
  Word mask_address_;
  Place deadline_;
};

}  // namespace gyre::attach
