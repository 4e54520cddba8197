// Opening a file and naming addresses in it, beside libdwfl doing the same.
//
// usage: symbols_bench [BENCHMARK_OPTION...] [BINARY...]
//
// libc is always measured. For a binary with much DWARF, install Debian's librados2-dbg and name
// /usr/lib/x86_64-linux-gnu/ceph/libceph-common.so.2.
#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <random>

#include "profiler/symbols/elf/elf_file.h"
#include "profiler/symbols/elf/unwind_table.h"
#include "profiler/symbols/object_file.h"

namespace gyre::symbols {
namespace {

UniqueFd open_file(const std::string& path) { return UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)); }

// Spread over all the functions, which touches more compile units than a real profile does.
std::vector<uint64_t> pick_addresses(const std::string& path, size_t count) {
  const auto elf = ElfFile::open(open_file(path));
  const Elf64_Shdr* text = elf ? elf->section(".text") : nullptr;
  if (text == nullptr) return {};
  const UnwindTable functions(*elf);
  std::mt19937_64 random(1);
  std::vector<uint64_t> addresses;
  for (size_t tries = 0; addresses.size() < count && tries < 100 * count; ++tries) {
    const uint64_t address = text->sh_addr + random() % text->sh_size;
    if (functions.function_at(address)) addresses.push_back(address);
  }
  return addresses;
}

size_t frames_by_gyre(const std::string& path, const std::vector<uint64_t>& addresses) {
  const auto object = ObjectFile::open(open_file(path), path);
  size_t frames = 0;
  for (const uint64_t address : addresses) frames += object->resolve(address).size();
  return frames;
}

// The symbol, the line and the scopes, without demangling or walking out of the inlined calls.
size_t frames_by_libdwfl(const std::string& path, const std::vector<uint64_t>& addresses) {
  static const Dwfl_Callbacks callbacks = {dwfl_build_id_find_elf, dwfl_standard_find_debuginfo, nullptr,
                                           nullptr};
  Dwfl* session = dwfl_begin(&callbacks);
  Dwfl_Module* module = dwfl_report_elf(session, "", path.c_str(), -1, 0, true);
  dwfl_report_end(session, nullptr, nullptr);
  size_t frames = 0;
  for (const uint64_t address : addresses) {
    frames += dwfl_module_addrname(module, address) != nullptr ? 1 : 0;
    benchmark::DoNotOptimize(dwfl_module_getsrc(module, address));
    Dwarf_Addr bias = 0;
    Dwarf_Die* scopes = nullptr;
    if (dwarf_getscopes(dwfl_module_addrdie(module, address, &bias), address, &scopes) > 0) std::free(scopes);
  }
  dwfl_end(session);
  return frames;
}

void add_benchmarks(const std::string& path) {
  for (const auto& [peer, name_all] : {std::pair("gyre", &frames_by_gyre), {"libdwfl", &frames_by_libdwfl}}) {
    const auto measure = [path, name_all = name_all](benchmark::State& state) {
      const std::vector<uint64_t> addresses = pick_addresses(path, state.range(0));
      if (addresses.empty()) state.SkipWithError("not an ELF file with code");
      for ([[maybe_unused]] auto round : state) state.counters["frames"] = name_all(path, addresses);
    };
    const std::string name = path.substr(path.rfind('/') + 1) + "/" + peer;
    benchmark::RegisterBenchmark(name.c_str(), measure)->Arg(40)->Arg(2000)->Unit(benchmark::kMillisecond);
  }
}

}  // namespace
}  // namespace gyre::symbols

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  unsetenv("DEBUGINFOD_URLS");
  Dl_info libc{};
  dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc);
  gyre::symbols::add_benchmarks(libc.dli_fname);
  for (int i = 1; i < argc; ++i) gyre::symbols::add_benchmarks(argv[i]);
  benchmark::RunSpecifiedBenchmarks();
}
