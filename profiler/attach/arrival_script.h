#pragma once

#include <memory>
#include <optional>

#include "profiler/attach/delivery.h"
#include "profiler/attach/seccomp.h"
#include "profiler/attach/thread_survey.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {

// The files that the process needs, as they are named here.
struct Libraries {
  std::string gyre;
  std::string unwind;
};

// The calls that load the library, unless the process has it already, and have it join a recording.
class ArrivalScript {
 public:
  ArrivalScript(const Target& target, const Libraries& libraries, Delivery::Way way,
                const buffer::Invitation& invitation, const Filters& filters,
                const std::vector<SurveyedThread>& threads);
  // For a process that has joined in part.
  explicit ArrivalScript(const Target& target);

  Script& script() { return script_; }

  // After a run:
  bool was_kept_waiting() const { return script_.int_result(busy_) != 0; }
  // Empty if the library could not be loaded.
  std::optional<buffer::Arrival::Result> result() const;
  std::string loader_error() const { return script_.text(error_); }
  std::vector<buffer::ArrivingThread> threads() const {
    return script_.get<buffer::ArrivingThread>(threads_, thread_count_);
  }
  uint64_t settle_function() const { return script_.get<uint64_t>(settle_function_.offset); }
  // Empty unless this script has loaded the library.
  std::optional<LibraryPlaces> loaded_library() const;

 private:
  Script::Word call_libc(std::string_view function, std::initializer_list<Script::Argument> arguments);
  Script::Place add_arrival(const buffer::Invitation& invitation, const Filters& filters,
                            const std::vector<SurveyedThread>& threads);
  void begin();
  void end();
  void set_aside(Script::Word variable, size_t size);
  void try_allocator();
  void lock_loader();
  void unlock_loader();
  Script::Word load_library(Script::Place arrival, const std::string& name);

  // A thread-local variable of the program's.
  struct SetAside {
    Script::Word variable;
    Script::Place copy;
    size_t size;
  };

  const Target& target_;
  Script script_;
  std::vector<SetAside> set_aside_;
  std::vector<Script::Word> lock_failures_;
  std::unique_ptr<Delivery> gyre_;
  std::unique_ptr<Delivery> unwind_;
  Script::Place threads_{};
  size_t thread_count_ = 0;
  Script::Place error_{};
  Script::Word busy_{};
  Script::Word result_{};
  Script::Word settle_function_{};
  Script::Word transfer_code_{};
  Script::Word sandbox_gate_{};
};

}  // namespace gyre::attach
