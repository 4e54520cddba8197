// The entry points behind <gyre/gyre.h>.
#include "profiler/agent/api/api.h"

#define GYRE_IMPLEMENTATION
#include <gyre/gyre.h>

#include "platform/cpu/short_text.h"
#include "platform/signal_safe/clock.h"
#include "profiler/agent/api/control.h"
#include "profiler/agent/connection/connection.h"
#include "profiler/agent/linking/module_walk.h"
#include "profiler/agent/linking/next.h"
#include "profiler/agent/sampling/sampler.h"
#include "profiler/agent/sampling/stack_capture.h"
#include "profiler/agent/threads/threads.h"

namespace gyre::agent {
namespace {

using buffer::cut_text;
using buffer::FieldType;
using buffer::kMaxDynamicString;
using buffer::Marker;
using buffer::MarkerField;
using buffer::MarkerKind;

[[gnu::always_inline]] inline ThreadState* calling_thread() {
  return this_thread != nullptr ? this_thread : ensure_thread();
}
[[gnu::always_inline]] inline ThreadState* recording_thread() {
  return is_recording() ? calling_thread() : nullptr;
}

[[gnu::always_inline]] inline std::string_view text_of(const char* text, size_t limit) {
  cpu::ShortText short_text;
  return short_text.load(text) ? std::string_view(text, short_text.size()) : cut_text(text, limit);
}

[[gnu::always_inline]] inline std::string_view name_of(const char* name) {
  return text_of(name, kMaxDynamicString);
}

[[gnu::always_inline]] inline MarkerField text_field(std::string_view key, const char* text) {
  return {FieldType::kText, key, 0, text_of(text, Marker::kMaxText)};
}

[[gnu::always_inline]] inline void write(const ThreadState& thread, int64_t time, const Marker& marker,
                                         std::span<const buffer::ProfileEntry> stack = {}) {
  connection.channel().buffer().add_marker(thread.tid.load(std::memory_order_relaxed), time, marker, stack);
}

void span_begin(const char* name) {
  ThreadState* thread = calling_thread();
  if (thread == nullptr) return;
  const buffer::LabelStack::Label span{static_cast<uint64_t>(thread->burst_clock.now()), 0, name_of(name),
                                       ""};
  const auto depth = static_cast<uint16_t>(thread->spans.size());
  thread->spans.push(span);
  if (is_recording() && thread->spans.top_is_stored()) {
    write(*thread, static_cast<int64_t>(span.anchor),
          {.kind = MarkerKind::kSpanBegin, .name = span.name, .depth = depth});
  }
}

void span_end() {
  ThreadState* thread = this_thread;
  if (thread == nullptr) return;
  if (is_recording() && thread->spans.top_is_stored()) {
    const auto depth = static_cast<uint16_t>(thread->spans.size() - 1);
    const buffer::LabelStack::Label span = thread->spans[depth];
    write(*thread, thread->burst_clock.now(),
          {MarkerKind::kSpan, span.name, {}, static_cast<int64_t>(span.anchor), depth});
  }
  thread->spans.pop();
}

void marker(const char* name, const char* text) {
  ThreadState* thread = recording_thread();
  if (thread == nullptr) return;
  const MarkerField field = text_field("text", text);
  const int64_t now = thread->burst_clock.now();
  // Two separate calls let the compiler specialise each for its number of fields.
  if (field.text.empty()) return write(*thread, now, {MarkerKind::kInstant, name_of(name)});
  write(*thread, now, {MarkerKind::kInstant, name_of(name), {&field, 1}});
}

void marker_fields(const char* name, const gyre_field* given, size_t count, unsigned flags) {
  ThreadState* thread = recording_thread();
  if (thread == nullptr) return;
  MarkerField fields[Marker::kMaxFields];
  count = given == nullptr ? 0 : std::min(count, Marker::kMaxFields);
  for (size_t i = 0; i < count; ++i) {
    const std::string_view key = cut_text(given[i].key, Marker::kMaxKey);
    const bool is_known = given[i].type == GYRE_BYTES || given[i].type == GYRE_DURATION;
    fields[i] = given[i].type == GYRE_TEXT
                    ? text_field(key, given[i].text)
                    : MarkerField{is_known ? static_cast<FieldType>(given[i].type) : FieldType::kNumber, key,
                                  given[i].number, ""};
  }
  const Marker marker{MarkerKind::kInstant, name_of(name), {fields, count}};
  // The stack is left out if its buffer is in use, as it is when a signal handler has interrupted another
  // capture.
  if ((flags & GYRE_WITH_STACK) == 0 || std::exchange(thread->own.capturing, true))
    return write(*thread, thread->burst_clock.now(), marker);
  const cpu::Registers caller = cpu::Registers::of_caller(GYRE_THIS_FRAME());
  write(*thread, thread->burst_clock.now(), marker,
        capture_stack(*thread, caller, false, thread->call_entries));
  thread->own.capturing = false;
}

[[gnu::noinline]] void push_any_label(const char* name, unsigned line, const char* category,
                                      uintptr_t caller_sp) {
  if (ThreadState* thread = calling_thread())
    thread->labels.push({caller_sp, line, name_of(name), cut_text(category, Marker::kMaxKey)});
}

void label_push(const char* name, unsigned line, const char* category) {
  static_assert(cpu::ShortText::kRoom <= buffer::LabelStack::kSlack);
  const auto caller_sp = reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa());
  ThreadState* thread = this_thread;
  cpu::ShortText text;
  if (thread == nullptr || category == nullptr || *category != '\0' || !text.load(name))
    return push_any_label(name, line, category, caller_sp);
  thread->labels.push(caller_sp, line, text.size(), 0, [&](char* out) { text.store(out); });
}

void label_pop() {
  if (ThreadState* thread = this_thread) thread->labels.pop();
}

void counter(const char* name, double value) {
  const MarkerField field{FieldType::kNumber, "value", value, ""};
  if (ThreadState* thread = recording_thread())
    write(*thread, thread->burst_clock.now(), {MarkerKind::kCounter, name_of(name), {&field, 1}});
}

void frame() {
  ThreadState* thread = calling_thread();
  if (thread == nullptr) return;
  const int64_t now = thread->burst_clock.now();
  const int64_t start = std::exchange(thread->own.last_frame, now);
  const MarkerField number{FieldType::kNumber, "number", static_cast<double>(frame_number++), ""};
  if (start != 0 && is_recording()) write(*thread, now, {MarkerKind::kFrame, "Frame", {&number, 1}, start});
}

// Each sample carries the time since the thread's last gyre_heartbeat. A thread that is stalled in a wait
// takes no samples, so a long gap is also written as a record of its own.
void heartbeat() {
  constexpr int64_t kShortestStall = 4 * clock::kMillisecond;
  ThreadState* thread = calling_thread();
  if (thread == nullptr) return;
  const int64_t now = thread->burst_clock.now();
  const int64_t last = std::exchange(thread->own.last_heartbeat, now);
  if (last == 0 || now - last < kShortestStall || !is_recording()) return;
  const buffer::ProfileEntry stall[] = {{buffer::Tag::kTime, now},
                                        {buffer::Tag::kResponsiveness, now - last}};
  connection.channel().buffer().ring().write(thread->tid, buffer::RecordKind::kOther, stall);
}

void jit_register(const void* code, size_t size, const char* name, const char* tier) {
  char text[kMaxDynamicString + 1 + Marker::kMaxKey];
  char* end = std::ranges::copy(name_of(name), text).out;
  *end++ = '\0';
  end = std::ranges::copy(cut_text(tier, Marker::kMaxKey), end).out;
  post({.kind = buffer::EventKind::kJitAdd, .value = sys::to_word(code), .size = size, .text = {text, end}});
}

void jit_note(const char* name, const char* attempt, const char* outcome) {
  const MarkerField fields[] = {text_field("function", name), text_field("attempt", attempt),
                                text_field("outcome", outcome)};
  if (ThreadState* thread = recording_thread())
    write(*thread, thread->burst_clock.now(), {MarkerKind::kJitNote, "JIT optimisation", fields});
}

void jit_retire(const void* code) {
  post({.kind = buffer::EventKind::kJitRetire, .value = sys::to_word(code)});
}

constexpr gyre_api kApi{sizeof kApi,     span_begin,     span_end,       marker,          marker_fields,
                        label_push,      label_pop,      counter,        frame,           heartbeat,
                        start_recording, stop_recording, dump_recording, reset_recording, jit_register,
                        jit_note,        jit_retire};

// The ELF note that <gyre/gyre.h> puts in a module. It locates the module's pointer to the API.
struct ApiNote {
  Elf64_Nhdr header;
  char owner[8];
  int32_t distance_to_pointer;
};

void bind_notes(uintptr_t next, uintptr_t end) {
  const auto padded = [](size_t size) { return (size + 3) & ~size_t{3}; };
  while (next + sizeof(ApiNote) <= end) {
    const auto& note = *reinterpret_cast<const ApiNote*>(next);
    if (note.header.n_type == 1 && note.header.n_namesz == 5 && std::memcmp(note.owner, "gyre", 5) == 0) {
      auto* pointer = reinterpret_cast<const gyre_api**>(sys::to_word(&note.distance_to_pointer) +
                                                         note.distance_to_pointer);
      __atomic_store_n(pointer, &kApi, __ATOMIC_RELEASE);
    }
    next += sizeof note.header + padded(note.header.n_namesz) + padded(note.header.n_descsz);
  }
}

const gyre_api* offered_api = &kApi;

}  // namespace

void bind_api() {
  visit_modules([](const LoadedImage& image) {
    for (const Elf64_Phdr& segment : image.segments()) {
      const uintptr_t start = image.bias() + segment.p_vaddr;
      if (segment.p_type == PT_NOTE && segment.p_align <= 4) bind_notes(start, start + segment.p_memsz);
    }
    return false;
  });
}

void leave_api_to(void* get_api) { offered_api = reinterpret_cast<const gyre_api* (*)()>(get_api)(); }

GYRE_EXPORT const gyre_api* gyre_get_api() { return offered_api; }

}  // namespace gyre::agent
