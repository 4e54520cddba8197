// Allocates known amounts from known functions. Its one argument names the scene.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>
#include <thread>

extern "C" void* early_block;

namespace {

constexpr int kMany = 400'000;
void* blocks[kMany];
void* kept[16];
volatile size_t huge = SIZE_MAX / 2;

void say_and_wait(const char* line) {
  std::puts(line);
  std::fflush(stdout);
  std::getchar();
}

}  // namespace

extern "C" {

// Keeps 8 blocks of 1024 bytes, and frees 2 more.
void use_c() {
  kept[0] = std::malloc(1024);
  kept[1] = std::calloc(4, 256);
  kept[2] = std::realloc(std::realloc(nullptr, 1024), 1024);
  kept[3] = std::aligned_alloc(64, 1024);
  kept[4] = memalign(64, 1024);
  kept[5] = valloc(1024);
  if (posix_memalign(&kept[6], 64, 1024) != 0) std::abort();
  kept[7] = std::malloc(1024);
  std::free(std::malloc(1024));
  if (std::malloc(huge) != nullptr || std::realloc(kept[7], huge) != nullptr) std::abort();
}

// Keeps 2 blocks of 1024 bytes, and frees 3 more.
void use_cxx() {
  constexpr std::align_val_t kAligned{64};
  kept[8] = operator new(1024);
  kept[9] = operator new[](1024, kAligned, std::nothrow);
  operator delete(operator new(1024, std::nothrow));
  operator delete[](operator new[](1024));
  operator delete(operator new(1024, kAligned), kAligned);
}

void fill() {
  for (void*& block : blocks) block = std::malloc(100);
}

void empty() {
  for (void* block : blocks) std::free(block);
}

void leak() { kept[10] = std::malloc(12'345); }

}  // extern "C"

int main(int count, char** arguments) {
  const std::string_view scene = count > 1 ? arguments[1] : "";
  if (scene == "interface") {
    use_c();
    use_cxx();
  } else if (scene == "burst") {
    leak();
    say_and_wait("ready");
    fill();
    std::thread(empty).join();
    say_and_wait("done");
  } else if (scene == "fork") {
    use_c();
    if (fork() == 0) {
      std::free(kept[0]);
      leak();
      _exit(0);
    }
    wait(nullptr);
  }
  return early_block == nullptr ? 1 : 0;
}
