// Calls each library that its arguments name, under labels that look like frames.
#include <dlfcn.h>
#include <gyre/gyre.h>

int main(int count, char** arguments) {
  gyre_label_push("hidden_work");
  gyre_label_push("label (in a\nb)");
  gyre_label_push("label (a:1)[0]");
  for (int i = 1; i < count; i++) {
    void (*entry)(int, int) = dlsym(dlopen(arguments[i], RTLD_NOW), "entry");
    entry(i == 1 ? 100 : 25, 0);  // the first few samples are far apart
  }
  return 0;
}
