// Closes every descriptor above 2 and puts its own file on the low numbers.
// A profiler that goes on using its old numbers, now or at exit, reads, writes
// or closes that file; one that reopens something shifts the numbering.
#include "host.h"

#include <sys/stat.h>

enum { LAST_FD = 127 };
static const char text[] = "the host's own data";

static void check_file(ino_t inode, const char* when) {
  struct stat status;
  for (int fd = 3; fd <= LAST_FD; fd++) {
    CHECK(fstat(fd, &status) == 0 && status.st_ino == inode, "descriptor %d was closed %s", fd, when);
  }
  char found[sizeof text];
  CHECK(status.st_size == sizeof text && pread(3, found, sizeof found, 0) == sizeof found &&
            memcmp(found, text, sizeof text) == 0,
        "the host's file was written to %s", when);
  CHECK(lseek(3, 0, SEEK_CUR) == 0, "the host's file was read from %s", when);
}

int main(void) {
  host_work(100 * MS);
  closefrom(3);
  host_work(100 * MS);

  int file = memfd_create("data", 0);
  CHECK(file == 3, "the first descriptor after closefrom(3) is %d", file);
  struct stat status;
  MUST(pwrite(file, text, sizeof text, 0) == sizeof text && fstat(file, &status) == 0);
  for (int fd = 4; fd <= LAST_FD; fd++) MUST(dup2(file, fd) == fd);
  host_work(300 * MS);
  host_alloc();
  check_file(status.st_ino, "during the run");

  pid_t child = fork();
  if (child == 0) exit(0);
  host_reap(child, W_EXITCODE(0, 0), "child");
  check_file(status.st_ino, "by exit()");
  return host_ok();
}
