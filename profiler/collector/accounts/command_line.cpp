#include "profiler/collector/accounts/command_line.h"

namespace gyre::collector {
namespace {

constexpr size_t kLongestName = 15;
constexpr size_t kLongestTitle = 1024;
constexpr std::string_view kPadding{" \0", 2};

std::string_view first_word(std::string_view command) { return command.substr(0, command.find('\0')); }

std::string_view without_padding(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kPadding) + 1);
}

void set_command(SourceContext& context, ProcessInfo& process, std::string command) {
  if (!context.settings.command_lines || command.empty()) return;
  if (command.size() > buffer::kLongestCommand) command.replace(buffer::kLongestCommand, command.npos, "…");
  if (command.back() != '\0') command += '\0';
  context.history.current().charge(command.size() -
                                   std::min(command.size(), process.command ? process.command->size() : 0));
  process.command = std::make_shared<const std::string>(std::move(command));
}

}  // namespace

std::string name_in(const std::string& command) {
  const std::string_view path = first_word(command);
  const std::string_view name = path.substr(path.rfind('/') + 1).substr(0, kLongestName);
  return name.empty() ? "[unknown program]" : std::string(name);
}

void offer_command(SourceContext& context, ProcessInfo& process, const std::string& command) {
  if (process.command == nullptr && process.name == name_in(command)) set_command(context, process, command);
}

bool add_piece(std::string& command, const LiveProcess::Statement& piece) {
  if (piece.value == 0) command.clear();
  if (piece.value != command.size() || command.size() > buffer::kLongestCommand) return false;
  command += piece.text;
  return true;
}

void CommandWatch::add_arguments(const LiveProcess::Statement& piece) {
  if (add_piece(arguments_, piece)) set_command(context_, *process_.info, arguments_);
}

void CommandWatch::inherit(const ProcessInfo& parent) {
  // A later program of the parent's is not the one that forked.
  if (process_.info->command == nullptr && parent.start <= process_.info->start)
    process_.info->command = parent.command;
}

// Programs also cut their arguments up, and blank out passwords. Only a new first word is a title.
void CommandWatch::take_title(std::string_view memory) {
  ProcessInfo& info = *process_.info;
  const std::string_view title = without_padding(first_word(memory).substr(0, kLongestTitle));
  if (info.command == nullptr || title.empty()) return;
  if (!info.title.empty() || !first_word(*info.command).starts_with(title)) info.title = title;
}

void CommandWatch::read() {
  if (context_.settings.command_lines && !process_.is_leaving())
    unconfirmed_ = proc::read(process_.pid(), "cmdline");
}

void CommandWatch::confirm() {
  const std::string memory = std::exchange(unconfirmed_, std::nullopt).value_or("");
  ProcessInfo& info = *process_.info;
  if (memory.empty() || (process_.has_channel && process_.is_leaving()) || info.replaced) return;
  if (info.command != nullptr) return take_title(memory);
  // A title that was set before the process was first seen is all that is left of its command.
  const std::string_view first = without_padding(first_word(memory));
  const bool is_title = first == without_padding(memory) && first.find(' ') != std::string_view::npos &&
                        name_in(memory) != info.name;
  set_command(context_, info, is_title ? std::string(first) : memory);
  if (is_title) info.title = first.substr(0, kLongestTitle);
}

}  // namespace gyre::collector
