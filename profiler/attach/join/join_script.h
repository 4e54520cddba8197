#pragma once

#include <memory>
#include <optional>

#include "profiler/attach/inspect/thread_survey.h"
#include "profiler/attach/join/delivery.h"
#include "profiler/attach/sandbox/seccomp.h"
#include "profiler/buffer/arrival.h"

namespace gyre::attach {

// Builds the script with which a stopped thread loads libgyre.so, unless the process has it already, and
// calls the library to join the recording. The script saves and restores the thread's errno and dlerror
// message, and holds the dynamic loader's locks throughout.
class JoinScript {
 public:
  // `library` is the path of libgyre.so in gyre's own file system.
  JoinScript(const Target& target, const std::string& library, Delivery::Way way,
             const buffer::Invitation& invitation, const Filters& filters,
             const std::vector<SurveyedThread>& threads);
  // For a process that has joined in part: this script only has the library install its remaining wrappers.
  explicit JoinScript(const Target& target);

  Script& script() { return script_; }

  // The methods below read the results after the script has run.

  // Whether the script gave up because the loader's or the allocator's lock was busy.
  bool was_kept_waiting() const { return script_.int_result(busy_) != 0; }
  // Empty if the library could not be loaded.
  std::optional<buffer::Arrival::Result> result() const;
  std::string loader_error() const { return script_.text(error_); }
  std::vector<buffer::ArrivingThread> threads() const {
    return script_.get<buffer::ArrivingThread>(threads_, thread_count_);
  }
  uint64_t setup_function() const { return script_.get<uint64_t>(setup_function_.offset); }
  // Empty unless this script has loaded the library.
  std::optional<LibraryPlaces> loaded_library() const;

 private:
  Script::Word call_libc(std::string_view function, std::initializer_list<Script::Argument> arguments);
  Script::Place add_arrival(const buffer::Invitation& invitation, const Filters& filters,
                            const std::vector<SurveyedThread>& threads);
  void begin();
  void end();
  void save_and_clear(Script::Word variable, size_t size);
  void probe_allocator();
  void lock_loader();
  void unlock_loader();
  Script::Word open_library();
  Script::Word open_library_without_libdl();
  Script::Word load_library(Script::Place arrival, const std::string& name);

  // A thread-local variable of the program's, which is saved before the script's calls and restored after
  // them.
  struct SavedVariable {
    Script::Word variable;
    Script::Place copy;
    size_t size;
  };

  const Target& target_;
  Script script_;
  std::vector<SavedVariable> saved_;
  std::vector<Script::Word> lock_failures_;
  std::unique_ptr<Delivery> delivery_;
  Script::Place threads_{};
  size_t thread_count_ = 0;
  Script::Place error_{};
  Script::Word busy_{};
  Script::Word result_{};
  Script::Word setup_function_{};
  Script::Word transfer_code_{};
  Script::Word sandbox_gate_{};
};

}  // namespace gyre::attach
