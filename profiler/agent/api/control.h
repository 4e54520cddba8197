#pragma once

// Starting, stopping and dumping from inside the process. The collector decides, and tells the other
// processes; this one's state is set at once, so that nothing just after a start is missed.
namespace gyre::agent {

void start_recording();
void stop_recording();
void reset_recording();
int dump_recording(const char* path);

// Does nothing unless `signal` is the start or the stop signal.
void on_control_signal(int signal);

}  // namespace gyre::agent
