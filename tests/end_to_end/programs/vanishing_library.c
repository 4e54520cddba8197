// vanishing_library LIBRARY HOW WHEN: loads a copy of a library whose file is gone at once, and calls it.
//   HOW:  memfd (left open), closed (a memfd), unlinked, replaced
//   WHEN: now, briefly (then unloads it and exits), forked (in a child whose parent exits), asked (after a
//   line)
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void* load(const char* original, const char* how) {
  char path[64] = "./copy.so";
  const int is_memfd = strcmp(how, "memfd") == 0 || strcmp(how, "closed") == 0;
  const int copy = is_memfd ? memfd_create("copy.so", 0) : open(path, O_CREAT | O_WRONLY | O_TRUNC, 0700);
  sendfile(copy, open(original, O_RDONLY), NULL, 1 << 30);
  close(open("other", O_CREAT | O_WRONLY, 0700));
  if (is_memfd) snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
  if (!is_memfd) close(copy);

  void* library = dlopen(path, RTLD_NOW);
  if (strcmp(how, "closed") == 0) close(copy);
  if (strcmp(how, "unlinked") == 0) unlink(path);
  if (strcmp(how, "replaced") == 0) rename("other", path);
  return library;
}

int main(int count, char** arguments) {
  if (count != 4) return 2;
  void* library = load(arguments[1], arguments[2]);
  void (*entry)(int, int) = dlsym(library, "entry");
  const char* when = arguments[3];
  if (strcmp(when, "briefly") == 0) {
    entry(15, 0);
    return dlclose(library);
  }
  if (strcmp(when, "forked") == 0 && fork() != 0) return 0;
  if (strcmp(when, "asked") == 0) {
    puts("ready");
    fflush(stdout);
    getchar();
  }
  entry(40, 150);
  return 0;
}
