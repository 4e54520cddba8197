#pragma once

namespace gyre::agent {

// The libc functions that libgyre.so replaces in every recording. A test holds this list to the library's
// exports. The allocator's functions are listed in allocations/functions.h: their wrappers cost time, so a
// late load installs them only if allocations are sampled.
// clang-format off
constexpr const char* kWrappedFunctions[] = {
    // Signals.
    "__ppoll_chk", "__sysv_signal", "bsd_signal", "epoll_pwait", "epoll_pwait2", "ppoll", "pselect",
    "pthread_sigmask", "sigaction", "sigaltstack", "sighold", "sigignore", "signal", "sigprocmask",
    "sigrelse", "sigset", "sigsuspend", "sigtimedwait", "sigwait", "sigwaitinfo", "sysv_signal",
    // Threads.
    "__clone", "clone", "pthread_create", "pthread_setname_np", "sem_post", "thrd_create", "timer_create",
    // Processes, libraries and sandboxes.
    "_Exit", "_Fork", "_IO_popen", "__register_atfork", "_exit", "dlclose", "execl", "execle", "execlp",
    "execv", "execve", "execveat", "execvp", "execvpe", "fexecve", "on_exit", "popen", "posix_spawn",
    "posix_spawnp", "prctl", "syscall", "system", "wait", "wait3", "wait4", "waitpid", "wordexp"};
// clang-format on

}  // namespace gyre::agent
