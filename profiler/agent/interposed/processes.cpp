// The wrappers of exec, _Fork and _exit, and of a few other functions that concern the whole process.
#include <alloca.h>

#include <cstdarg>

#include "profiler/agent/linking/next.h"
#include "profiler/agent/processes/exit.h"
#include "profiler/agent/processes/new_program.h"
#include "profiler/agent/sampling/stack_capture.h"
#include "profiler/agent/startup/startup.h"

using namespace gyre::agent;

namespace {

int run_path(const char* path, Strings arguments, Strings environment) {
  return replace_program(arguments, environment,
                         [&](Strings inherited) { return next::execve(path, arguments, inherited); });
}

int run_from_search_path(const char* name, Strings arguments, Strings environment) {
  return replace_program(arguments, environment,
                         [&](Strings inherited) { return next::execvpe(name, arguments, inherited); });
}

// Runs execl, execle or execlp. With `has_environment`, an environment follows the null that ends the
// arguments.
int run_listed(decltype(run_path) run, const char* name, const char* first, va_list rest,
               bool has_environment) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 1;
  while (va_arg(counting, char*) != nullptr) ++count;
  va_end(counting);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  return run(name, arguments, has_environment ? va_arg(rest, Strings) : environ);
}

}  // namespace

GYRE_EXPORT int execve(const char* path, Strings arguments, Strings environment) noexcept {
  return run_path(path, arguments, environment);
}

GYRE_EXPORT int execv(const char* path, Strings arguments) noexcept {
  return run_path(path, arguments, environ);
}

GYRE_EXPORT int execvpe(const char* name, Strings arguments, Strings environment) noexcept {
  return run_from_search_path(name, arguments, environment);
}

GYRE_EXPORT int execvp(const char* name, Strings arguments) noexcept {
  return run_from_search_path(name, arguments, environ);
}

GYRE_EXPORT int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = run_listed(run_path, path, first, rest, false);
  va_end(rest);
  return result;
}

GYRE_EXPORT int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = run_listed(run_path, path, first, rest, true);
  va_end(rest);
  return result;
}

GYRE_EXPORT int execlp(const char* name, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = run_listed(run_from_search_path, name, first, rest, false);
  va_end(rest);
  return result;
}

GYRE_EXPORT int fexecve(int file, Strings arguments, Strings environment) noexcept {
  return replace_program(arguments, environment,
                         [&](Strings inherited) { return next::fexecve(file, arguments, inherited); });
}

GYRE_EXPORT int execveat(int directory, const char* path, Strings arguments, Strings environment,
                         int flags) noexcept {
  return replace_program(arguments, environment, [&](Strings inherited) {
    if (next::execveat.exists()) return next::execveat(directory, path, arguments, inherited, flags);
    return static_cast<int>(next::syscall(SYS_execveat, directory, path, arguments, inherited, flags));
  });
}

GYRE_EXPORT pid_t _Fork() noexcept {
  if (!next::_Fork.exists()) return fork();  // for a program that has probed for it, and found this one
  const pid_t child = next::_Fork();
  if (child == 0) after_fork();
  return child;
}

GYRE_EXPORT void _exit(int status) {
  state_exit(status);
  wait_for_file_at_exit();
  next::_exit(status);
  __builtin_unreachable();
}

GYRE_EXPORT void _Exit(int status) noexcept { _exit(status); }

// gyre's exit handler must be registered first, and a library's constructor may call this before gyre's
// constructor has run.
GYRE_EXPORT int on_exit(void (*handler)(int, void*), void* argument) noexcept {
  register_exit_handler();
  return next::on_exit(handler, argument);
}

// pthread_atfork calls this. As with on_exit, gyre's handler must be registered first.
GYRE_EXPORT int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* module) {
  register_fork_handler();
  return next::__register_atfork(prepare, parent, child, module);
}

// gcc's AddressSanitizer refuses to start behind a preloaded library, unless it is told not to mind.
GYRE_EXPORT const char* __asan_default_options() { return "verify_asan_link_order=0"; }

// dlopen is not wrapped, because it searches its caller's RUNPATH, and the wrapper would become that caller.
GYRE_EXPORT int dlclose(void* library) noexcept {
  if (!next::exists_by_now(next::dlclose)) return -1;
  begin_unloading();
  const int result = next::dlclose(library);
  end_unloading();
  return result;
}

// Every program refers to this symbol, so exporting it keeps a linker's --as-needed from dropping -lgyre.
GYRE_EXPORT int __libc_start_main(void* main, int count, char** arguments, void* init, void* fini,
                                  void* loader_fini, void* stack) {
  return next::__libc_start_main(main, count, arguments, init, fini, loader_fini, stack);
}

// A program that uses musl would fail to start with this library preloaded. But musl's loader takes a library
// that defines both __libc_start_main and stdin for another libc, and skips it. Under glibc this becomes the
// one `stdin` of the process, as a program's own copy of it does.
extern "C" {
extern FILE _IO_2_1_stdin_;
[[gnu::visibility("default")]] FILE* stdin = &_IO_2_1_stdin_;
}
