/* gyre's API: markers, labels, counters and control, for C99 and C++.
 *
 * There is nothing to link. Without libgyre.so in the process each call is one predictable branch.
 * Every function may be called from any thread or signal handler, takes null for any string, and
 * copies the strings that it is given. See docs/api.md. */
#ifndef GYRE_GYRE_H
#define GYRE_GYRE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum gyre_field_type { GYRE_NUMBER, GYRE_BYTES, GYRE_DURATION, GYRE_TEXT };

/* Make one with gyre_number, gyre_bytes, gyre_duration or gyre_text. */
struct gyre_field {
  const char* key;
  int type;
  double number;
  const char* text;
};

enum gyre_marker_flag { GYRE_WITH_STACK = 1 };

/* The library's entry points. Later versions only add to the end. */
struct gyre_api {
  size_t size;
  void (*span_begin)(const char* name);
  void (*span_end)(void);
  void (*marker)(const char* name, const char* text);
  void (*marker_fields)(const char* name, const struct gyre_field* fields, size_t count, unsigned flags);
  void (*label_push)(const char* name, unsigned line, const char* category);
  void (*label_pop)(void);
  void (*counter)(const char* name, double value);
  void (*frame)(void);
  void (*heartbeat)(void);
  void (*start)(void);
  void (*stop)(void);
  int (*dump)(const char* path);
  void (*reset)(void);
  void (*jit_register)(const void* code, size_t size, const char* name, const char* tier);
  void (*jit_note)(const char* name, const char* attempt, const char* outcome);
  void (*jit_retire)(const void* code);
};

#ifndef GYRE_IMPLEMENTATION

/* Each executable or library has one pointer to the entry points. If libgyre.so is there first, a
 * constructor sets it. If it arrives later, it finds the pointer through this ELF note. */
/* NOLINTNEXTLINE(misc-definitions-in-headers) */
__attribute__((weak, used, visibility("hidden"))) const struct gyre_api* gyre_api_;
__asm__(
    ".pushsection .note.gyre, \"a\", @note\n"
    ".balign 4\n"
    ".long 5, 4, 1\n"
    ".asciz \"gyre\"\n"
    ".balign 4\n"
    ".long gyre_api_ - .\n"
    ".popsection");

__attribute__((weak, visibility("default"))) const struct gyre_api* gyre_get_api(void);

__attribute__((constructor)) static void gyre_find_api_(void) {
  if (gyre_get_api) __atomic_store_n(&gyre_api_, gyre_get_api(), __ATOMIC_RELAXED);
}

#define GYRE_INLINE_ static __inline__ __attribute__((always_inline, unused))
#define GYRE_CALL_(call)                                                      \
  const struct gyre_api* api = __atomic_load_n(&gyre_api_, __ATOMIC_RELAXED); \
  if (__builtin_expect(!!api, 0)) api->call

/* A span is an interval on the calling thread's timeline. Spans nest. */
GYRE_INLINE_ void gyre_span_begin(const char* name) { GYRE_CALL_(span_begin(name)); }
GYRE_INLINE_ void gyre_span_end(void) { GYRE_CALL_(span_end()); }

/* A marker is an instant, with a text or with up to 16 fields. */
GYRE_INLINE_ void gyre_marker(const char* name, const char* text) { GYRE_CALL_(marker(name, text)); }
GYRE_INLINE_ void gyre_marker_fields(const char* name, const struct gyre_field* fields, size_t count,
                                     unsigned flags) {
  GYRE_CALL_(marker_fields(name, fields, count, flags));
}

GYRE_INLINE_ struct gyre_field gyre_field_(const char* key, int type, double number, const char* text) {
  const struct gyre_field field = {key, type, number, text};
  return field;
}
GYRE_INLINE_ struct gyre_field gyre_number(const char* key, double value) {
  return gyre_field_(key, GYRE_NUMBER, value, "");
}
GYRE_INLINE_ struct gyre_field gyre_bytes(const char* key, double bytes) {
  return gyre_field_(key, GYRE_BYTES, bytes, "");
}
GYRE_INLINE_ struct gyre_field gyre_duration(const char* key, double nanoseconds) {
  return gyre_field_(key, GYRE_DURATION, nanoseconds, "");
}
GYRE_INLINE_ struct gyre_field gyre_text(const char* key, const char* text) {
  return gyre_field_(key, GYRE_TEXT, 0, text);
}

/* A label is a frame in the thread's stacks, between the function that pushed it and the one that it
 * calls. The first 512 bytes of the name are kept. A line of 0 is none. */
GYRE_INLINE_ void gyre_label_push_at(const char* name, unsigned line, const char* category) {
  GYRE_CALL_(label_push(name, line, category));
}
GYRE_INLINE_ void gyre_label_push(const char* name) { gyre_label_push_at(name, 0, ""); }
GYRE_INLINE_ void gyre_label_pop(void) { GYRE_CALL_(label_pop()); }

/* Sets the level of a graph. */
GYRE_INLINE_ void gyre_counter(const char* name, double value) { GYRE_CALL_(counter(name, value)); }
/* Ends one frame of a render loop and begins the next. */
GYRE_INLINE_ void gyre_frame(void) { GYRE_CALL_(frame()); }
/* Call once in each turn of an event loop. A long time between two calls shows as jank. */
GYRE_INLINE_ void gyre_heartbeat(void) { GYRE_CALL_(heartbeat()); }

/* Start and stop the recording. A stop writes the file, while the program runs on. */
GYRE_INLINE_ void gyre_start(void) { GYRE_CALL_(start()); }
GYRE_INLINE_ void gyre_stop(void) { GYRE_CALL_(stop()); }
/* Forgets all that has been recorded. */
GYRE_INLINE_ void gyre_reset(void) { GYRE_CALL_(reset()); }
/* Writes what has been recorded to `path`, and goes on. Returns 0 once the file is there, or -1. */
GYRE_INLINE_ int gyre_dump(const char* path) {
  const struct gyre_api* api = __atomic_load_n(&gyre_api_, __ATOMIC_RELAXED);
  return api ? api->dump(path) : -1;
}

/* Names generated code until it is retired or other code is registered over it. */
GYRE_INLINE_ void gyre_jit_register(const void* code, size_t size, const char* name, const char* tier) {
  GYRE_CALL_(jit_register(code, size, name, tier));
}
GYRE_INLINE_ void gyre_jit_retire(const void* code) { GYRE_CALL_(jit_retire(code)); }
/* Notes an optimisation that was tried on the function `name`, and how it ended. */
GYRE_INLINE_ void gyre_jit_note(const char* name, const char* attempt, const char* outcome) {
  GYRE_CALL_(jit_note(name, attempt, outcome));
}

#undef GYRE_CALL_
#undef GYRE_INLINE_
#endif /* GYRE_IMPLEMENTATION */

#ifdef __cplusplus
} /* extern "C" */

#ifndef GYRE_IMPLEMENTATION
namespace gyre {

class Span {
 public:
  explicit Span(const char* name) { gyre_span_begin(name); }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() { gyre_span_end(); }
};

class Label {
 public:
  /* Always inlined, so that the label belongs to the function that declares it. */
  __attribute__((always_inline)) explicit Label(const char* name, unsigned line = 0,
                                                const char* category = "") {
    gyre_label_push_at(name, line, category);
  }
  Label(const Label&) = delete;
  Label& operator=(const Label&) = delete;
  ~Label() { gyre_label_pop(); }
};

} /* namespace gyre */
#endif /* GYRE_IMPLEMENTATION */
#endif /* __cplusplus */

#endif /* GYRE_GYRE_H */
