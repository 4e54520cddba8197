#include "profiler/symbols/base/mapping_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <mutex>

namespace gyre::symbols {
namespace {

thread_local volatile sig_atomic_t guarded = 0;
struct sigaction previous_action;

void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  if (guarded != 0 && info->si_code == BUS_ADRERR) {
    const uintptr_t size = getpagesize();
    void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(info->si_addr) / size * size);
    if (mmap(page, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) return;
  }
  sigaction(signal, &previous_action, nullptr);
  raise(signal);
}

void install_handler() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, &previous_action);
}

}  // namespace

MappingGuard::MappingGuard() {
  static std::once_flag installed;
  std::call_once(installed, install_handler);
  guarded = 1;
  sigset_t bus_error;  // a fault that is blocked is fatal
  sigemptyset(&bus_error);
  sigaddset(&bus_error, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &bus_error, &previous_mask_);
}

MappingGuard::~MappingGuard() {
  pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
  guarded = 0;
}

}  // namespace gyre::symbols
