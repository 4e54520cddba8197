#include "profiler/control/enclosing_recording.h"

#include "platform/error.h"
#include "platform/process/proc.h"
#include "profiler/control/client.h"

namespace gyre::control {
namespace {

pid_t parent_of(pid_t pid) {
  return static_cast<pid_t>(proc::number_in(proc::read(pid, "status").value_or(""), "PPid"));
}

bool was_started_with_preload(pid_t pid) {
  return proc::read(pid, "environ").value_or("").find("libgyre") != std::string::npos;
}

std::optional<buffer::Invitation> parse_invitation(std::string_view value) {
  buffer::Invitation invitation;
  return buffer::from_environment(value, invitation) ? std::optional(invitation) : std::nullopt;
}

}  // namespace

std::optional<EnclosingRecording> find_enclosing_recording(pid_t pid) {
  if (const char* value = std::getenv(std::string(buffer::Invitation::kVariable).c_str())) {
    if (const auto invitation = parse_invitation(value)) return EnclosingRecording{invitation};
  }
  for (pid_t ancestor = parent_of(pid); was_started_with_preload(ancestor); ancestor = parent_of(ancestor)) {
    if (!collector_of(ancestor)) continue;
    try {
      const std::string entry = ask_collector(ancestor, "invitation").bytes;
      return EnclosingRecording{parse_invitation(entry.substr(entry.find('=') + 1))};
    } catch (const Error&) {
      return EnclosingRecording{};
    }
  }
  return std::nullopt;
}

}  // namespace gyre::control
