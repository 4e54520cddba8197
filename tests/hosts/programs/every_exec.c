// Runs a program in every way that libc offers, with SIGURG blocked and ignored, and with the profiler's own
// variable removed. Each must inherit the first two and join the same recording. Then the same under a
// sandbox that kills for a call of the profiler's. Built a second time beside a library that has pidfd_spawn.
#include <dlfcn.h>
#include <spawn.h>
#include <wordexp.h>

#include "filter.h"

typedef int Spawn(int*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                  char* const*, char* const*);
__attribute__((weak)) Spawn pidfd_spawn, pidfd_spawnp;
#ifdef __x86_64__
Spawn old_posix_spawn, old_posix_spawnp;
__asm__(".symver old_posix_spawn, posix_spawn@GLIBC_2.2.5");
__asm__(".symver old_posix_spawnp, posix_spawnp@GLIBC_2.2.5");
#endif

static char self[PATH_MAX], command[PATH_MAX + 64];
static char* arguments[] = {self, NULL, NULL};

static int be_heir(const char* way) {
  CHECK(host_is_blocked(SIGURG), "after %s, SIGURG is not blocked", way);
  const sighandler_t action = strcmp(way, "system_when_only_blocked") == 0 ? SIG_DFL : SIG_IGN;
  CHECK(host_disposition(SIGURG) == action, "after %s, SIGURG has the wrong action", way);
  const char *expected = getenv("EXPECTED"), *found = getenv("GYRE_COLLECTOR");
  CHECK(expected == NULL || (found != NULL && strcmp(expected, found) == 0),
        "after %s, the invitation is wrong", way);
  return write(STDOUT_FILENO, "heir", strcmp(way, "wordexp") == 0 ? 4 : 0) < 0;
}

static void begin(char* way) {
  arguments[1] = way;
  snprintf(command, sizeof command, "exec '%s' %s", self, way);
  unsetenv("GYRE_COLLECTOR");
}

static void by_syscall(void) { syscall(SYS_execve, self, arguments, environ); }
static void by_syscall_at(void) { syscall(SYS_execveat, AT_FDCWD, self, arguments, environ, 0); }
static void by_execveat(void) { execveat(AT_FDCWD, self, arguments, environ, 0); }
static void by_fexecve(void) { fexecve(open(self, O_RDONLY), arguments, environ); }
static void by_execvp(void) { execvp(self, arguments); }

static void try_exec(char* way, void (*exec)(void)) {
  begin(way);
  for (int maker = 0; maker < 3; maker++) {
    const pid_t child = maker == 0 ? fork() : maker == 1 ? vfork() : host_fork_by_system_call();
    if (child == 0) {
      exec();
      _exit(127);
    }
    host_reap(child, W_EXITCODE(0, 0), way);
  }
}

static void try_spawn(char* way, Spawn* spawn) {
  begin(way);
  int child, status;
  MUST(spawn(&child, self, NULL, NULL, arguments, environ) == 0 && wait(&status) > 0);
  CHECK(status == 0, "%s: wait status %#x", way, status);
}

static void try_shells(void) {
  begin("system");
  MUST(system(command) == 0);
  begin("popen");
  MUST(pclose(popen(command, "r")) == 0);
  begin("wordexp");
  char words[sizeof command + 4];
  snprintf(words, sizeof words, "$(%s)", command);
  wordexp_t result;
  MUST(wordexp(words, &result, WRDE_SHOWERR) == 0 && result.we_wordc == 1);
}

static void try_all(void) {
  try_exec("SYS_execve", by_syscall);
  try_exec("SYS_execveat", by_syscall_at);
  try_exec("execveat", by_execveat);
  try_exec("fexecve", by_fexecve);
  try_exec("execvp", by_execvp);
  try_spawn("posix_spawn", posix_spawn);
  try_spawn("posix_spawnp", posix_spawnp);
#ifdef __x86_64__
  try_spawn("old_posix_spawn", old_posix_spawn);
  try_spawn("old_posix_spawnp", old_posix_spawnp);
#endif
  if (pidfd_spawn != NULL) {
    try_spawn("pidfd_spawn", pidfd_spawn);
    try_spawn("pidfd_spawnp", pidfd_spawnp);
    try_spawn("pidfd_spawn_by_dlsym", (Spawn*)dlsym(RTLD_DEFAULT, "pidfd_spawn"));
  }
  try_shells();
}

static void try_all_in_sandbox(void) {
  static const int fatal[] = {SYS_memfd_create};
  install_by_prctl(FILTER_REFUSING(fatal, SECCOMP_RET_KILL_PROCESS));
  if (getenv("EXPECTED") != NULL) setenv("EXPECTED", "off", 1);
  try_all();
}

static void probe_for_pidfd_spawn(void) {
#ifdef HAS_PIDFD_SPAWN
  const int exists = 1;
#else
  const int exists = dlsym(dlopen("libc.so.6", RTLD_NOW), "pidfd_spawn") != NULL;
#endif
  CHECK((pidfd_spawn != NULL) == exists && (dlsym(RTLD_DEFAULT, "pidfd_spawnp") != NULL) == exists,
        "a probe for pidfd_spawn gives the wrong answer");
}

// Only the old version gives a script without "#!" to the shell.
static void tell_versions_apart(void) {
  char script[32];
  const int file = memfd_create("script", 0);
  MUST(write(file, "exit 7\n", 7) == 7);
  snprintf(script, sizeof script, "/proc/self/fd/%d", file);
  pid_t child;
  char* const none[] = {script, NULL};
  MUST(posix_spawn(&child, script, NULL, NULL, none, environ) == ENOEXEC);
#ifdef __x86_64__
  MUST(old_posix_spawn(&child, script, NULL, NULL, none, environ) == 0);
  host_reap(child, W_EXITCODE(7, 0), "a script");
#endif
}

int main(int argc, char** argv) {
  if (argc > 1) return be_heir(argv[1]);
  CHECK(dlerror() == NULL, "dlerror has something to say at the start");
  MUST(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  probe_for_pidfd_spawn();
  tell_versions_apart();
  MUST(syscall(SYS_execve, self, arguments, 8) == -1 && errno == EFAULT);
  const char* invitation = getenv("GYRE_COLLECTOR");
  if (invitation != NULL) setenv("EXPECTED", invitation, 1);

  host_mask(SIG_BLOCK, SIGURG);
  begin("system_when_only_blocked");
  MUST(system(command) == 0);
  MUST(signal(SIGURG, SIG_IGN) != SIG_ERR);
  try_all();
  host_in_child(try_all_in_sandbox, "the sandbox");
  host_work(100 * MS);
  return host_ok();
}
