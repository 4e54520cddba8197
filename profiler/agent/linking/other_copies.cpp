#include "profiler/agent/linking/other_copies.h"

#include "platform/signal_safe/clock_signal.h"
#include "profiler/agent/linking/module_walk.h"
#include "profiler/agent/linking/next.h"

namespace gyre::agent {
namespace {

const Elf64_Dyn* module_of_clock_handler() {
  struct sigaction action {};
  next::__sigaction(kClockSignal, nullptr, &action);
  const link_map* module = loaded_modules::find(reinterpret_cast<void*>(action.sa_sigaction)).record;
  return module != nullptr ? module->l_ld : nullptr;
}

}  // namespace

void* find_copy_in_charge() {
  void* found = nullptr;
  bool is_ahead = true;
  visit_modules([&](const LoadedImage& image) {
    if (image.dynamic_section() == _DYNAMIC) {
      is_ahead = false;
    } else if (image.find("gyre_arrive") != nullptr &&
               (is_ahead || image.dynamic_section() == module_of_clock_handler())) {
      found = image.find("gyre_get_api");
    }
    return found != nullptr;
  });
  return found;
}

}  // namespace gyre::agent
