#include "profiler/agent/processes/new_program.h"

#include <unistd.h>

#include "profiler/agent/processes/sandboxing.h"

namespace gyre::agent {

using buffer::Invitation;

bool preloads_gyre(Strings environment) {
  Strings preload = find_variable(environment, "LD_PRELOAD");
  return preload != nullptr && std::string_view(*preload).find("libgyre") != std::string_view::npos;
}

char* corrected_invitation(Strings environment, buffer::EnvironmentEntry& room) {
  const bool has_ever_joined = connection.invitation().name != 0;
  if (!has_ever_joined || !preloads_gyre(environment)) return nullptr;
  if (!sandbox_spares_new_agent()) return no_invitation();
  if (find_variable(environment, Invitation::kVariable) != nullptr) return nullptr;
  room = to_environment(connection.invitation());
  return room.data();
}

// The change is never undone, since other threads may be reading the environment by the time that popen or
// system returns.
void correct_own_invitation() {
  static buffer::EnvironmentEntry room;
  char* invitation = corrected_invitation(environ, room);
  if (invitation == nullptr) return;
  if (Strings place = find_variable(environ, Invitation::kVariable)) {
    *const_cast<char**>(place) = invitation;
  } else {
    add_variable(invitation);
  }
}

}  // namespace gyre::agent
