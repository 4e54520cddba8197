#include "profiler/agent/connection/library_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "platform/signal_safe/clock.h"
#include "platform/signal_safe/syscall.h"
#include "platform/unwind/local_memory.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/module_walk.h"

namespace gyre::agent {
namespace {

// The system's libraries are not sent. They stay in place long enough for the collector to open them by their
// paths.
bool may_vanish(std::string_view path) {
  return path.find('/') != std::string_view::npos && !path.starts_with("/usr/") &&
         !path.starts_with("/lib/") && !path.starts_with("/lib64/");
}

// Hashes of what was sent lately. They limit a program that loads one library in a loop to about one message
// a second, which is enough because the collector keeps each file for longer.
std::atomic<uint64_t> recent_offers[64];

}  // namespace

void offer_library_at(uintptr_t address) {
  const link_map* library = loaded_modules::find(address).record;
  if (recording_state() == buffer::RecordingState::kEnded || library == nullptr ||
      !may_vanish(library->l_name))
    return;
  LoadedModule module;
  const char* path = LocalAddressSpace(nullptr).describe_module_at(address, module);
  if (path == nullptr || module.contains(sys::to_word(&recent_offers))) return;
  const sys::Descriptor file(
      sys::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  if (!file || sys::call(SYS_fstat, file.get(), &status) != 0) return;
  std::atomic<uint64_t>& recent = recent_offers[status.st_ino % std::size(recent_offers)];
  const uint64_t offer = module.fingerprint + (status.st_ino << 16) + clock::now() / clock::kSecond;
  if (recent != offer && offer_library(module.fingerprint, file.get())) recent = offer;
}

void offer_first_libraries() {
  visit_modules([](const LoadedImage& image) {
    offer_library_at(sys::to_word(image.dynamic_section()));
    return false;
  });
}

}  // namespace gyre::agent
