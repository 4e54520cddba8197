// Allocates known amounts from known functions. Its first argument names the scene.
#include <dlfcn.h>
#include <gyre/gyre.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <new>
#include <string>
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

void print_status(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) std::puts(line.c_str() + key.size());
  }
}

void in_child(void (*work)()) {
  if (fork() == 0) {
    work();
    _exit(0);
  }
  wait(nullptr);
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

void churn(int count) {
  for (int i = 0; i < count; ++i) std::free(std::malloc(100));
}

void spike() {
  constexpr int kCount = 8000;
  for (int i = 0; i < kCount; ++i) blocks[i] = std::malloc(100);
  for (int i = 0; i < kCount; ++i) std::free(blocks[i]);
}

// Each path is a stack of its own.
void wander(int depth, unsigned path) {
  if (depth == 0) return std::free(std::malloc(64 << 10));
  if (path % 2 == 0) {
    wander(depth - 1, path / 2);
    kept[11] = nullptr;
  } else {
    wander(depth - 1, path / 2);
    kept[12] = nullptr;
  }
}

}  // extern "C"

namespace {

void interface() {
  use_c();
  use_cxx();
}

void burst() {
  leak();
  say_and_wait("ready");
  fill();
  std::thread(empty).join();
  say_and_wait("done");
}

void steps() {
  interface();
  say_and_wait("ready");
  leak();
  churn(1000);
  say_and_wait("done");
  std::free(kept[0]);
  churn(1000);
  say_and_wait("over");
}

void forks() {
  use_c();
  for (int child = 0; child < 3; ++child) {
    in_child([] {
      std::free(kept[0]);
      leak();
    });
  }
}

void heir() {
  fill();
  in_child(empty);
  empty();
  in_child(leak);
}

// The log is full, and the collector most likely busy with it, when a new stack makes the peak.
void late_peak() {
  churn(150'000);
  spike();
}

void many_stacks() {
  for (unsigned path = 0; path < 30'000; ++path) {
    gyre_label_push(("request " + std::to_string(path)).c_str());
    wander(100, path);
    gyre_label_pop();
  }
  print_status("RssShmem:");
}

void plugin() {
  void* library = dlopen(std::getenv("PLUGIN"), RTLD_NOW | RTLD_DEEPBIND);
  reinterpret_cast<void (*)()>(dlsym(library, "run_plugin"))();
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)()> scenes = {
      {"interface", interface},
      {"burst", burst},
      {"steps", steps},
      {"forks", forks},
      {"heir", heir},
      {"late_peak", late_peak},
      {"many_stacks", many_stacks},
      {"plugin", plugin},
      {"most_memory", [] { print_status("VmHWM:"); }},
      {"usable_size", [] { std::printf("%zu\n", malloc_usable_size(kept[0] = std::malloc(100))); }},
      {"work", [] {
         for (int i = 0; i < 300'000; ++i) std::ifstream().imbue(std::locale::classic());
       }}};
  if (count < 2 || early_block == nullptr) return 1;
  scenes.at(arguments[1])();
}
