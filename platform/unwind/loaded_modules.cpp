#include "platform/unwind/loaded_modules.h"

#include <dlfcn.h>

#pragma weak _dl_find_object

namespace gyre::loaded_modules {
namespace {

constinit ModuleList list;

bool uses_list() { return _dl_find_object == nullptr; }

}  // namespace

ModulePlace find(uintptr_t address) {
  if (uses_list()) return list.find(address);
  dl_find_object object;
  if (_dl_find_object(reinterpret_cast<void*>(address), &object) != 0) return {};
  return {object.dlfo_link_map, reinterpret_cast<uintptr_t>(object.dlfo_map_start)};
}

bool is_current(uintptr_t address) { return !uses_list() || list.is_current(address); }
bool catch_up() { return uses_list() && list.catch_up(); }

void note_new_library(uintptr_t address) {
  if (uses_list() && !list.is_current(address)) list.update();
}

void begin_unload() {
  if (uses_list()) list.begin_unload();
}

void end_unload() {
  if (uses_list()) list.end_unload();
}

}  // namespace gyre::loaded_modules
