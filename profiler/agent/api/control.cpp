#include "profiler/agent/api/control.h"

#include "platform/signal_safe/clock.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/threads/thread_clocks.h"

namespace gyre::agent {
namespace {

using buffer::EventKind;
using buffer::RecordingState;

void change_state(RecordingState from, RecordingState to) {
  if (connection.open) connection.channel().header().state.compare_exchange_strong(from, to);
}

}  // namespace

void start_recording() {
  post_now({EventKind::kStart});
  change_state(RecordingState::kStopped, RecordingState::kRecording);
  if (ThreadState* thread = own_thread_state()) follow_recording_state(*thread);
}

void stop_recording() {
  // The collector answers once it has drained the ring. Without that wait, a reset just after a new start
  // could discard this recording's markers.
  request({EventKind::kStop}, [](int64_t waited) { return waited < clock::kSecond; });
  change_state(RecordingState::kRecording, RecordingState::kStopped);
}

void reset_recording() {
  if (!is_recording()) return;
  connection.channel().buffer().reset();
  post_now({EventKind::kReset});
}

int dump_recording(const char* path) {
  // The collector resolves a relative path against the process's directory while this call waits.
  const std::string_view text = buffer::cut_text(path, buffer::Ledger::kMaxText);
  return !text.empty() && request({.kind = EventKind::kDump, .text = text}) == 0 ? 0 : -1;
}

void on_control_signal(int signal) {
  const buffer::Invitation& invitation = connection.invitation();
  if (signal != invitation.start_signal && signal != invitation.stop_signal) return;
  post_now({.kind = EventKind::kSignal, .value = static_cast<uint64_t>(signal)});
}

}  // namespace gyre::agent
