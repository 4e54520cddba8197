#include "profiler/runtimes/python/layout.h"

#include <algorithm>
#include <string_view>

namespace gyre::runtimes::python {
namespace {

// The versions that do not publish their layout. It does not change within a minor version.
constexpr Layout kTable[] = {
    {.minor = 9,
     .runtime = {.finalizing = 16, .interpreters = 32},
     .interpreter = {.next = 0, .threads = 8},
     .gil = {.place = 352},
     .thread = {.next = 8, .pthread = 176, .tid = 0, .frame = 24, .chunk = 0},
     .frame = {.previous = 24,
               .code = 32,
               .instruction = 104,
               .owner = 0,
               .copy_index = 0,
               .stack = 72,
               .locals = 360},
     .code = {.name = 112,
              .file = 104,
              .first_line = 40,
              .lines = 120,
              .instructions = 0,
              .serial = 0,
              .copies = 0}},
    {.minor = 10,
     .runtime = {.finalizing = 16, .interpreters = 32},
     .interpreter = {.next = 0, .threads = 8},
     .gil = {.place = 352},
     .thread = {.next = 8, .pthread = 176, .tid = 0, .frame = 24, .chunk = 0},
     .frame = {.previous = 24,
               .code = 32,
               .instruction = 96,
               .owner = 0,
               .copy_index = 0,
               .stack = 80,
               .locals = 352},
     .code = {.name = 112,
              .file = 104,
              .first_line = 40,
              .lines = 120,
              .instructions = 0,
              .serial = 0,
              .copies = 0}},
    {.minor = 11,
     .runtime = {.finalizing = 24, .interpreters = 40},
     .interpreter = {.next = 0, .threads = 16},
     .gil = {.place = 360},
     .thread = {.next = 8, .pthread = 152, .tid = 160, .frame = 56, .chunk = 296},
     .cframe = {.frame = 8, .previous = 16},
     .frame = {.previous = 48, .code = 32, .instruction = 56, .owner = 69, .copy_index = 0, .stack = 0},
     .code = {.name = 128,
              .file = 112,
              .first_line = 72,
              .lines = 136,
              .instructions = 184,
              .serial = 0,
              .copies = 0},
     .dict = {.shared_keys = 872, .managed = 24}},
    {.minor = 12,
     .runtime = {.finalizing = 24, .interpreters = 40},
     .interpreter = {.next = 0, .threads = 72},
     .gil = {.place = 384},
     .thread = {.next = 8, .pthread = 136, .tid = 144, .frame = 56, .chunk = 232},
     .cframe = {.frame = 0, .previous = 8},
     .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70, .copy_index = 0, .stack = 0},
     .first_entry_owner = 3,
     .code = {.name = 128,
              .file = 112,
              .first_line = 68,
              .lines = 136,
              .instructions = 192,
              .serial = 92,
              .copies = 0},
     .dict = {.shared_keys = 880, .managed = 24},
     .string = {.length = 16, .state = 32, .ascii_data = 40, .data = 56, .kind_shift = 2}},
};

// From 3.13 on, _PyRuntime begins with _Py_DebugOffsets: a cookie, the version, whether the build is
// free-threaded, and then a group of 64-bit offsets for each structure. Its own layout changes with each
// minor version. These are the words at which the groups begin, each with the structure's size, and at which
// the fields of the GIL and of a thread's ids do.
struct DebugGroups {
  uint32_t minor;
  uint8_t gil, thread, thread_ids, frame, code, object, type, bytes, string;
};
constexpr DebugGroups kDebugGroups[] = {
    {13, 14, 19, 24, 28, 34, 44, 46, 64, 67},
    {14, 15, 22, 27, 31, 39, 50, 52, 74, 77},
    {15, 15, 22, 30, 39, 47, 58, 60, 86, 89},
};

Layout from_debug_offsets(const char* offsets, const DebugGroups& at) {
  const auto word = [&](size_t index) { return field<uint32_t>(offsets, 8 * index); };
  const bool is_free_threaded = word(2) != 0;
  const bool has_copies = is_free_threaded && at.minor >= 14;
  return {
      .minor = at.minor,
      .runtime = {.finalizing = word(4), .interpreters = word(5)},
      .interpreter = {.next = word(8), .threads = word(9)},
      .gil = {.place = word(at.gil),
              .owner = word(at.gil + 4) - word(at.gil + 1),
              .size = is_free_threaded ? 216U : 208U},
      .thread = {.next = word(at.thread + 2),
                 .pthread = word(at.thread_ids),
                 .tid = word(at.thread_ids + 1),
                 .frame = word(at.thread + 4),
                 .chunk = word(at.thread_ids + 2)},
      .frame = {.previous = word(at.frame + 1),
                .code = word(at.frame + 2),
                .instruction = word(at.frame + 3),
                .owner = word(at.frame + 5),
                .copy_index = has_copies ? word(at.frame + 7) : 0,
                .stack = 0,
                .locals = word(at.frame + 4)},
      .first_entry_owner = 3,
      .code = {.name = word(at.code + 3),
               .file = word(at.code + 1),
               .first_line = word(at.code + 5),
               .lines = word(at.code + 4),
               .instructions = word(at.code + 9),
               .serial = word(at.code + 7) - 4,  // co_version comes just before co_localsplusnames
               .copies = has_copies ? word(at.code + 10) : 0},
      .object = {.type = word(at.object + 1), .size = word(at.bytes + 1)},
      // The rest of these two is not published, but lies at a fixed distance from what is.
      .type = {.name = word(at.type + 1),
               .flags = word(at.type + 3),
               .size = word(at.type + 1) + 8,
               .dict = word(at.type + 3) + 120},
      .dict = {.shared_keys = word(at.type) + 464,
               .managed = is_free_threaded ? 8U : 24U,
               .keys = word(at.object) + 16,
               .first_value = 8},
      .bytes = {.data = word(at.bytes + 2)},
      .string = {.length = word(at.string + 2),
                 .state = word(at.string + 1),
                 .ascii_data = word(at.string + 3),
                 .data = word(at.string + 3) + 16,  // other strings also have a UTF-8 copy and its length
                 .kind_shift = has_copies ? 8U : 2U},
  };
}

// The walker views a structure once and then takes its fields, so each must lie in the part that it views.
bool is_plausible(const Layout& at) {
  const auto all_within = [](uint32_t end, std::initializer_list<uint32_t> offsets) {
    return end <= Layout::kMaxOffset && std::max(offsets) < end;
  };
  return all_within(at.thread.chunk, {at.thread.next, at.thread.pthread, at.thread.tid, at.thread.frame}) &&
         all_within(at.frame.owner,
                    {at.frame.previous, at.frame.code, at.frame.instruction, at.frame.copy_index}) &&
         all_within(at.code.instructions, {at.code.name, at.code.file, at.code.first_line, at.code.lines,
                                           at.code.serial, at.code.copies, at.object.type, at.object.size}) &&
         all_within(at.string.ascii_data, {at.string.length, at.string.state, at.object.type}) &&
         all_within(at.bytes.data, {at.object.size, at.object.type});
}

}  // namespace

std::optional<Layout> find_layout(uint32_t version, uintptr_t runtime, Memory& memory) {
  constexpr uint32_t kReleaseCandidate = 0xc0;  // structures change up to the last beta
  if (version >> 24 != 3 || (version & 0xf0) < kReleaseCandidate) return std::nullopt;
  const uint32_t minor = version >> 16 & 0xff;
  if (const Layout* known = std::ranges::find(kTable, minor, &Layout::minor); known != std::end(kTable))
    return *known;
  const DebugGroups* groups = std::ranges::find(kDebugGroups, minor, &DebugGroups::minor);
  if (groups == std::end(kDebugGroups)) return std::nullopt;
  const char* offsets = memory.view(runtime, size_t{8} * (groups->string + 4));
  if (offsets == nullptr || std::string_view(offsets, 8) != "xdebugpy" || field(offsets, 8) != version)
    return std::nullopt;
  const Layout layout = from_debug_offsets(offsets, *groups);
  return is_plausible(layout) ? std::optional(layout) : std::nullopt;
}

}  // namespace gyre::runtimes::python
