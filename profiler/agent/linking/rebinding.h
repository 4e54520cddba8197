#pragma once

#include <cstdint>
#include <span>

// A library that is loaded after libc hides none of its functions. These put its wrappers in force all the
// same. They take the loader's lock on its list of modules, so they are not for signal handlers.
namespace gyre::agent {

// Whether this library is behind libc in the loader's order: attached, opened with dlopen, or needed only
// by another library.
bool is_behind_libc();

// The definition that a wrapper of `name` forwards to, wherever this library stands, or null. The
// executable's own does not count, just as a preloaded library cannot hide it. Ask before rebinding `name`.
void* find_next_definition(const char* name);

// The first definition in another library, or null. Unlike dlsym, it leaves nothing for dlerror to report.
void* find_definition(const char* name);

struct Rebinding {
  const char* name;
  void* original;  // from find_next_definition; null is ignored
  void* replacement;
};

// Makes all modules but this library use each replacement in place of its original, for good.
//
// Slots that are bound to the original are rewritten, RELRO or not. So is the original's entry in its
// module's symbol table, from which the loader binds lazy slots and the modules that come later. Slots
// that are bound to some other definition, and pointers that the program has copied, stay as they are.
//
// Other threads may run meanwhile, and see the changes one at a time. A slot that one of them is binding at
// that very moment can be missed; another call catches it.
void rebind(std::span<const Rebinding> rebindings);

struct RebindingProgress {
  bool has_redefined = false;
  size_t modules_done = 0;
  uint64_t modules_unloaded = 0;  // in the life of the process, when those were counted
  const void* module = nullptr;   // the next one
  size_t relocations_done = 0;    // in that
};

// The same in parts. Does a little, goes on until `deadline` of the thread's CPU time, and returns whether
// all is done.
bool rebind_until(int64_t deadline, std::span<const Rebinding> rebindings, RebindingProgress& progress);

// Makes the calls of the modules before libc go to the replacements, where the originals are the first
// definitions. The addresses that modules take of them, and the modules that come later, stay as they are.
void rebind_calls(std::span<const Rebinding> rebindings);

// Makes the module that has `definition` use it for `name` in its own calls, whatever hides it.
void bind_within_own_module(const char* name, void* definition);

}  // namespace gyre::agent
