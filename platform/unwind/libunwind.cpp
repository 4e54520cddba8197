#include "platform/unwind/libunwind.h"

#include <algorithm>
#include <cstring>

#include "platform/elf/eh_frame_header.h"
#include "platform/unwind/private_library.h"

namespace gyre {
namespace {

using cpu::Registers;

struct {
  decltype(&unw_init_remote) init_remote;
  decltype(&unw_step) step;
  decltype(&unw_get_reg) get_register;
  int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*, unw_proc_info_t*, int, void*);
  unw_addr_space_t space;
} library;

// libunwind allocates its address space and two small pools once and never frees them, so an arena will do.
void* allocate(size_t size) {
  alignas(64) static char arena[512 << 10];
  static size_t used;
  size = (size + 63) & ~size_t{63};
  if (size > sizeof arena - used) return nullptr;
  used += size;
  return arena + used - size;
}

void* allocate_array(size_t count, size_t size) { return allocate(count * size); }

void* map_memory(void* /*address*/, size_t size) {
  void* memory = allocate(size);
  return memory != nullptr ? memory : reinterpret_cast<void*>(-1);
}

int private_errno;
int* own_errno() { return &private_errno; }

long refuse() { return -1; }

// Left to itself, libunwind opens a pipe, takes locks, masks signals and maps memory. This gives it only
// memory and string functions. Every other import returns -1, which libunwind tolerates.
void* bind_import(const char* name, bool weak) {
  const struct {
    const char* name;
    void* address;
  } offered[] = {
      {"memcpy", reinterpret_cast<void*>(&memmove)},
      {"__memcpy_chk", reinterpret_cast<void*>(&memmove)},
      {"memmove", reinterpret_cast<void*>(&memmove)},
      {"memset", reinterpret_cast<void*>(&memset)},
      {"__memset_chk", reinterpret_cast<void*>(&memset)},
      {"malloc", reinterpret_cast<void*>(&allocate)},
      {"calloc", reinterpret_cast<void*>(&allocate_array)},
      {"mmap", reinterpret_cast<void*>(&map_memory)},
      {"mmap64", reinterpret_cast<void*>(&map_memory)},
      {"getpagesize", reinterpret_cast<void*>(&cpu::page_size)},
      {"sysconf", reinterpret_cast<void*>(&cpu::page_size)},
      {"__errno_location", reinterpret_cast<void*>(&own_errno)},
  };
  for (const auto& import : offered) {
    if (std::strcmp(import.name, name) == 0) return import.address;
  }
  return weak ? nullptr : reinterpret_cast<void*>(&refuse);
}

template <class Function>
bool find(const LoadedImage& image, const char* name, Function& function) {
  function = reinterpret_cast<Function>(image.find(name));
  return function != nullptr;
}

}  // namespace

bool load_libunwind() {
  constexpr const char* kUsualPaths[] = {GYRE_LIBUNWIND_DIRECTORY "/" GYRE_LIBUNWIND_FILE,
                                         "/usr/lib/" GYRE_CPU_NAME "-linux-gnu/" GYRE_LIBUNWIND_FILE,
                                         "/usr/lib64/" GYRE_LIBUNWIND_FILE, "/usr/lib/" GYRE_LIBUNWIND_FILE};
  return std::ranges::any_of(kUsualPaths, LibunwindFrame::load);
}

bool LibunwindFrame::load(const char* path) {
  if (library.space != nullptr) return true;
  const auto image = load_private_library(path, bind_import);
  decltype(&unw_create_addr_space) create_space = nullptr;
  if (!image || !find(*image, "_U" GYRE_CPU_NAME "_init_remote", library.init_remote) ||
      !find(*image, "_U" GYRE_CPU_NAME "_step", library.step) ||
      !find(*image, "_U" GYRE_CPU_NAME "_get_reg", library.get_register) ||
      !find(*image, "_U" GYRE_CPU_NAME "_dwarf_search_unwind_table", library.search_table) ||
      !find(*image, "_U" GYRE_CPU_NAME "_create_addr_space", create_space)) {
    return false;
  }
  unw_accessors_t accessors{};
  accessors.find_proc_info = find_proc_info;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) { return -int{UNW_ENOINFO}; };
  accessors.access_mem = access_memory;
  accessors.access_reg = access_register;
  accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) {
    return -int{UNW_EBADREG};
  };
  library.space = create_space(&accessors, 0);  // a new space caches nothing
  return library.space != nullptr;
}

bool LibunwindFrame::step(Registers& registers) {
  callee_ = registers;
  // libunwind looks up a remote cursor's first address as it is. A return address may lie just past the end
  // of its function, so move it back into the call instruction.
  if (!registers.interrupted) --callee_.values[Registers::kIp];
  unw_cursor_t cursor;
  if (library.space == nullptr || library.init_remote(&cursor, library.space, this) < 0 ||
      library.step(&cursor) < 0) {
    return false;
  }
  for (int number = 0; number < Registers::kCount; ++number) {
    if (library.get_register(&cursor, number, &registers.values[number]) < 0) {
      registers.values[number] = number == Registers::kIp ? 0 : Registers::kUnknown;
    }
  }
  registers.interrupted = false;
  return true;
}

uintptr_t LibunwindFrame::find_function(uintptr_t address) {
  unw_proc_info_t info{};
  return library.space != nullptr && find_proc_info(library.space, address, &info, 0, this) == 0
             ? info.start_ip
             : 0;
}

int LibunwindFrame::find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t* info,
                                   int need_rules, void* self) {
  auto& frame = *static_cast<LibunwindFrame*>(self);
  const LoadedModule& module = frame.module_;
  EhFrameHeader header{};
  // Do not return UNW_ENOINFO, which would make libunwind guess.
  if (module.unwind_table == 0 || !frame.space_.read(module.unwind_table, header) ||
      !header.is_searchable()) {
    return -UNW_EINVAL;
  }
  unw_dyn_info_t table{};
  table.start_ip = module.start;
  table.end_ip = module.end;
  table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  table.u.rti.segbase = module.unwind_table;
  table.u.rti.table_data = module.unwind_table + sizeof header;
  table.u.rti.table_len = header.count;
  if (library.search_table(space, ip, &table, info, need_rules, self) < 0) return -UNW_EINVAL;
  frame.function_start_ = info->start_ip;
  return 0;
}

int LibunwindFrame::access_memory(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write,
                                  void* self) {
  auto& frame = *static_cast<LibunwindFrame*>(self);
  if (write != 0) return -UNW_EINVAL;
  // libunwind reads a whole word for each byte that it parses, so remember the last word.
  if (address != frame.last_address_ && !frame.space_.read(address, frame.last_word_)) return -UNW_EINVAL;
  frame.last_address_ = address;
  *value = frame.last_word_;
  return 0;
}

int LibunwindFrame::access_register(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write,
                                    void* self) {
  if (write != 0 || number < 0 || number >= Registers::kCount) return -UNW_EBADREG;
  *value = static_cast<LibunwindFrame*>(self)->callee_.values[number];
  return *value == Registers::kUnknown ? -UNW_EBADREG : 0;
}

}  // namespace gyre
