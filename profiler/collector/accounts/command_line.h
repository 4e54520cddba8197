#pragma once

#include <optional>
#include <string>

#include "profiler/collector/sources/source.h"

// A "command" here is a program's arguments with a null after each, as in ProcessInfo.
namespace gyre::collector {

// The name that the kernel most likely gives to a process that runs `command`.
std::string name_in(const std::string& command);

// Gives `process` the command, if it has none and its name fits.
void offer_command(SourceContext& context, ProcessInfo& process, const std::string& command);

// Adds a piece of a command to what has come before it. False if a piece in between has been lost.
bool add_piece(std::string& command, const LiveProcess::Statement& piece);

// Keeps one program's command and title up to date, from its own statements or from /proc.
class CommandWatch {
 public:
  CommandWatch(SourceContext& context, LiveProcess& process) : context_(context), process_(process) {}

  void add_arguments(const LiveProcess::Statement& piece);
  // The child of a fork has its parent's command.
  void inherit(const ProcessInfo& parent);
  // `memory` is what the memory of the arguments holds by now.
  void take_title(std::string_view memory);

  // What is read may be of the process's next program. So it counts only after `confirm`, which is to be
  // called when the channel has been drained again.
  void read();
  void confirm();

 private:
  SourceContext& context_;
  LiveProcess& process_;
  std::string arguments_;
  std::optional<std::string> unconfirmed_;
};

}  // namespace gyre::collector
