#pragma once

// Starts, stops and dumps the recording from inside the process. Each call is a request to the collector,
// which applies it to all processes. This process's state is also changed at once, so that nothing just after
// a start is missed.
namespace gyre::agent {

void start_recording();
void stop_recording();
void reset_recording();
int dump_recording(const char* path);

// Tells the collector if `signal` is the one that the user has chosen to start or to stop the recording.
void on_control_signal(int signal);

}  // namespace gyre::agent
