#pragma once

#include <pthread.h>

#include <optional>

#include "profiler/runtimes/interface/memory.h"

namespace gyre::runtimes::python {

// Where one build of CPython keeps what the walker reads, as offsets in bytes. What a version lacks is 0.
// tests/python/programs/print_layout.c has CPython's name for each.
struct Layout {
  // No structure is read beyond this offset, except a class, and the runtime's and the interpreter's state.
  static constexpr uint32_t kMaxOffset = 512;

  // Before 3.11 each Python call is a native call, and its frame is an object on the heap.
  bool has_frame_objects() const { return minor < 11; }
  // In 3.11 and 3.12 each native call of the evaluation loop has a _PyCFrame on the native stack, which
  // points to its current frame. Later versions put an entry frame there, and link it into the chain.
  bool has_cframes() const { return minor == 11 || minor == 12; }
  // From 3.12 on, a subinterpreter can have a GIL of its own.
  bool has_one_gil() const { return minor < 12; }

  uint32_t minor = 0;
  struct {
    uint32_t finalizing, interpreters;
  } runtime = {};
  struct {
    uint32_t next, threads;
  } interpreter = {};
  struct {
    uint32_t place;      // in the runtime's state if there is one GIL, else of a pointer in the interpreter's
    uint32_t owner = 8;  // the state of the last thread to hold it; the next word says whether it still does
    uint32_t size = 32 + 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t));
  } gil = {};
  struct {
    uint32_t next, pthread, tid;
    uint32_t frame;  // the innermost frame or cframe
    uint32_t chunk;  // the current chunk of the stack of frames; the next word is the top of that stack
  } thread = {};
  struct {
    uint32_t frame, previous;
  } cframe = {};
  struct {
    uint32_t previous, code, instruction, owner;
    uint32_t copy_index;  // which of `code.copies` the instruction is in
    uint32_t stack;       // the top or the depth of a frame object's values, which is not kept while it runs
    uint32_t locals = 72;
  } frame = {};
  uint32_t first_entry_owner = 0;  // a frame with this owner or a higher one runs no code
  struct {
    uint32_t name, file, first_line, lines, instructions;
    uint32_t serial;  // a number that no other code object has had
    uint32_t copies;  // of the instructions, which the free-threaded build makes for each thread
  } code = {};
  struct {
    uint32_t type, size;
  } object = {8, 16};
  struct {
    uint32_t name, flags;
    uint32_t size, dict;  // of its instances: their size, and the offset of their dictionary
  } type = {24, 168, 32, 288};
  struct {
    uint32_t shared_keys;  // in a class: the keys of those instances that have only values and no dictionary
    uint32_t managed;      // how far before an instance the interpreter keeps its dictionary
    uint32_t keys = 32;    // in a dictionary; the next word is its values, if they are apart from the keys
    uint32_t first_value = 0;  // in those
  } dict = {};
  struct {
    uint32_t data;
  } bytes = {32};
  struct {
    uint32_t length, state, ascii_data, data;
    uint32_t kind_shift;  // in `state`, of the bit fields kind:3, compact:1 and ascii:1
  } string = {16, 32, 48, 72, 2};
};

// From 3.14 on, the low bits of a frame's references to its code and its variables are tags.
constexpr uintptr_t without_tags(uintptr_t reference) { return reference & ~uintptr_t{3}; }

// `version` is in the form of PY_VERSION_HEX, and `runtime` is the address of _PyRuntime. Empty for a version
// that gyre does not know.
std::optional<Layout> find_layout(uint32_t version, uintptr_t runtime, Memory& memory);

}  // namespace gyre::runtimes::python
