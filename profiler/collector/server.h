#pragma once

#include <map>

#include "profiler/collector/entrance.h"
#include "profiler/collector/file_schedule.h"
#include "profiler/collector/process_tree.h"
#include "profiler/collector/program_stderr.h"
#include "profiler/control/protocol.h"
#include "profiler/listen/listener.h"

namespace gyre::collector {

using control::Owner;

// The collector's main loop, from the first process's start to the last one's end. It lets processes in,
// notices their ends and answers requests. The ProcessSet fills the history, and the FileSchedule makes files
// of it.
//
// The file is written when the first process ends. If others are still there, it is written again when
// the last of them does.
class Server {
 public:
  // Only an attach has more roots than the first process. Throws an Error for a bad setting, or an output
  // that cannot be written.
  Server(std::vector<pid_t> roots, Owner owner, Settings settings);

  // Sends the invitation to the owner, lets go of the program's descriptors, and serves to the end.
  void run();

 private:
  void leave_program();
  void turn();
  void turn_for_news(int64_t time);
  void keep_hellos_few();
  void rest();
  void watch_perf();
  void admit_callers();
  void serve_processes();
  void show_life(int64_t now);
  bool is_finished(int64_t now) const;
  void say(const std::string& text);
  void say_note(const std::string& text);

  void join(pid_t pid, const buffer::Hello& hello, std::vector<UniqueFd> descriptors);
  void begin_attach(int64_t time);
  void hear_owner();
  void watch_process(pid_t pid);
  void find_dead_processes();
  void end_dead_processes();
  void end_reaped_processes();
  void write_for_dead_processes();
  void finish();
  void report_to_owner();

  void handle(const Request& request);
  void handle_signal(const Request& request);
  void handle_dump(const Request& request);
  void serve(const std::string& request, std::vector<UniqueFd> descriptors, const Entrance::Client& client);
  FileSchedule::Outcome list_blocks(const std::string& pid);
  std::string scrape(listen::ProfileKind kind, int64_t from, int64_t to);
  // Until the returned function is called with the reply, the client is told that one is on its way.
  std::function<void(char status, const std::string& text, int descriptor)> promise_reply(
      const Entrance::Client& client);

  const std::vector<pid_t> roots_;
  const pid_t first_pid_ = roots_.front();
  const Owner owner_;
  Entrance::Client owner_link_;
  ProgramStderr program_stderr_;
  const Settings settings_;
  EventLoop loop_;
  Notes notes_;
  ProcessSet processes_;
  ProcessTree tree_{processes_, [this](pid_t pid) { watch_process(pid); }};
  FileSchedule schedule_;
  const buffer::Invitation invitation_;
  Entrance entrance_;
  std::optional<listen::Listener> listener_;
  UniqueFd signals_;

  std::map<pid_t, UniqueFd> alive_;  // with a pidfd, where the system has them
  std::vector<pid_t> dead_;
  std::vector<Entrance::Client> awaiting_reply_;
  std::string undelivered_;
  std::shared_ptr<const Allocations> listed_blocks_;  // until their stacks are asked for
  bool attach_has_begun_ = false;
  bool roots_have_ended_ = false;
  bool file_is_due_ = false;      // the first process or the last has ended
  bool summary_is_due_ = false;   // the owner is waiting for it
  bool file_is_current_ = false;  // nothing has been recorded since it was written
  bool has_news_ = false;         // since the last turn
  bool watches_perf_ = false;
  bool perf_has_woken_ = false;
  bool is_finishing_ = false;
  int hellos_ = 0;  // since the last turn
  int64_t last_death_ = 0;
  int64_t next_turn_ = 0;
  int64_t next_sign_of_life_ = 0;
  int64_t work_done_ = 0;  // the CPU time of the threads that name and write, at the last sign of life
  struct {
    int64_t time = 0;
    pid_t pid = 0;
  } last_signal_;
};

}  // namespace gyre::collector
