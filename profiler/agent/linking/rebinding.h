#pragma once

#include <cstdint>
#include <span>

// Symbol interposition works only for a library that precedes libc in the loader's search order. One that is
// loaded later installs its wrappers by "rebinding": it rewrites the other modules' GOT slots and symbol
// tables. These functions take the loader's lock on its list of modules, so a signal handler must not call
// them.
namespace gyre::agent {

// Whether this library comes after libc in the loader's search order. It does if it was attached, opened with
// dlopen, or is only a dependency of another library.
bool is_behind_libc();

// The definition that a wrapper of `name` should forward to, or null, wherever this library is in the search
// order. A definition in the executable is skipped, since a preloaded library could not hide it either. Call
// this before rebinding `name`. Unlike dlsym, it needs no libdl, and a failure leaves no message for dlerror.
void* find_next_definition(const char* name);

// The first definition of `name` in any other library, or null.
void* find_definition(const char* name);

struct Rebinding {
  const char* name;
  void* original;  // from find_next_definition; if it is null, nothing is rebound
  void* replacement;
};

// Makes every module but this library use each replacement in place of its original. This cannot be undone.
//
// GOT slots that hold the original are rewritten, even in RELRO pages. So is the original's entry in its
// module's symbol table, from which the loader binds lazy slots and modules that are loaded later. Slots that
// hold some other definition, and function pointers that the program has copied, stay as they are.
//
// Other threads may run meanwhile, and see the changes one at a time. A slot that one of them is binding
// lazily at that very moment can be missed, and a second call catches it.
void rebind(std::span<const Rebinding> rebindings);

// Where `rebind_until` has stopped.
struct RebindingProgress {
  bool has_redefined = false;
  size_t modules_done = 0;
  uint64_t modules_unloaded = 0;  // the loader's count of unloads when `modules_done` was set
  const void* module = nullptr;   // the dynamic section of the module to go on with
  size_t relocations_done = 0;    // in that module
};

// Does a part of `rebind`: it always makes some progress, and stops when the thread's CPU time passes
// `deadline`. Returns whether all is done.
bool rebind_until(int64_t deadline, std::span<const Rebinding> rebindings, RebindingProgress& progress);

// Redirects only the PLT calls of the modules that precede libc. Each original must be the first definition
// of its name, since lazy slots are taken to resolve to it. Function addresses that modules have taken, and
// modules that are loaded later, stay as they are.
void rebind_calls(std::span<const Rebinding> rebindings);

// Makes the module that contains `address` use `definition` for its calls of `name`, whatever the loader
// would choose.
void bind_within_module(const void* address, const char* name, void* definition);

}  // namespace gyre::agent
