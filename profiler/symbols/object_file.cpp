#include "profiler/symbols/object_file.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <sys/auxv.h>

#include <mutex>

#include "profiler/symbols/base/mapping_guard.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/dwarf/debug_info.h"
#include "profiler/symbols/elf/calls.h"
#include "profiler/symbols/elf/debug_files.h"
#include "profiler/symbols/elf/demangle.h"
#include "profiler/symbols/elf/plt.h"
#include "profiler/symbols/go/go_table.h"

namespace gyre::symbols {
namespace {

constexpr uint64_t kMaxDecodedFunction = 256 << 10;

// All that is read on first use.
struct Tables {
  Tables(const ElfFile& elf, const std::string& path, const std::string& root)
      : debug_file(has_dwarf(elf) ? nullptr : find_debug_file(elf, path, root)),
        unwind_table(elf),
        symbols(elf, debug_file.get(), unwind_table),
        plt(elf, symbols) {}

  std::unique_ptr<ElfFile> debug_file;  // closed once its DWARF has been copied
  UnwindTable unwind_table;
  SymbolTable symbols;
  Plt plt;
  bool dwarf_read = false;
  const ElfFile* mapped_file = nullptr;  // if `debug_info` reads straight from it
  std::optional<DebugInfo> debug_info;
};

std::optional<GoTable::Function> go_function_at(const ObjectFile& file, uint64_t address) {
  const GoTable* table = file.go_table();
  return table == nullptr ? std::nullopt : table->function_at(address);
}

}  // namespace

struct ObjectFile::Contents {
  Contents(std::unique_ptr<ElfFile> elf, std::string path, std::string root)
      : elf(std::move(elf)), path(std::move(path)), root(std::move(root)) {}

  Tables& tables() {
    if (!loaded) loaded.emplace(*elf, path, root);
    return *loaded;
  }

  void read_dwarf() {
    Tables& all = tables();
    const MappingGuard guard;
    const ElfFile& source = all.debug_file ? *all.debug_file : *elf;
    if (auto dwarf = DwarfFile::open(source, root)) {
      if (dwarf->is_mapped()) all.mapped_file = &source;
      std::vector paths = {path, read_link(path_of_descriptor(elf->descriptor()))};
      if (all.debug_file) paths.push_back(read_link(path_of_descriptor(all.debug_file->descriptor())));
      all.debug_info.emplace(std::move(dwarf), *elf, all.symbols, std::move(paths), root);
    }
    if (all.mapped_file == nullptr) all.debug_file.reset();
  }

  std::vector<SourceFrame> frames_from_dwarf(uint64_t address) try {
    Tables& all = tables();
    if (!std::exchange(all.dwarf_read, true)) read_dwarf();
    const auto usable = [&] {
      if (all.mapped_file != nullptr && !all.mapped_file->unchanged()) all.debug_info.reset();
      if (all.debug_info && !all.debug_info->is_intact()) all.debug_info.reset();
      return all.debug_info.has_value();
    };
    if (!usable()) return {};
    const MappingGuard guard;
    std::vector<SourceFrame> frames = all.debug_info->frames_at(address);
    return usable() ? std::move(frames) : std::vector<SourceFrame>();
  } catch (const std::bad_alloc&) {
    // The symbol table still has the names.
    if (loaded) loaded->debug_info.reset();
    return {};
  }

  // Whether `address` is the last byte of a call to a part that GCC has split off `function`.
  bool calls_part_of(const std::string& function, uint64_t address) {
    const auto target = callee_before(*elf, address + 1);
    const auto callee = target ? tables().symbols.find(*target) : std::nullopt;
    return callee && callee->name.find(".part.") != std::string_view::npos &&
           function_name(callee->name) == function;
  }

  const std::unique_ptr<ElfFile> elf;
  const std::string path;
  const std::string root;
  std::optional<Tables> loaded;
  std::once_flag go_table_read;
  std::unique_ptr<GoTable> go_table;
};

ObjectFile::ObjectFile(std::unique_ptr<Contents> contents) : contents_(std::move(contents)) {}

ObjectFile::~ObjectFile() = default;

std::shared_ptr<ObjectFile> ObjectFile::open(UniqueFd file, std::string path, std::string root) {
  auto elf = ElfFile::open(std::move(file));
  if (!elf) return nullptr;
  return std::shared_ptr<ObjectFile>(
      new ObjectFile(std::make_unique<Contents>(std::move(elf), std::move(path), std::move(root))));
}

std::shared_ptr<ObjectFile> ObjectFile::from_image(std::vector<char> image, std::string path,
                                                   uint64_t loaded_at) {
  auto elf = ElfFile::from_image(std::move(image), loaded_at);
  if (!elf) return nullptr;
  return std::shared_ptr<ObjectFile>(
      new ObjectFile(std::make_unique<Contents>(std::move(elf), std::move(path), "/")));
}

std::shared_ptr<ObjectFile> ObjectFile::vdso() {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return nullptr;
  // The kernel maps the whole file, which ends with its section headers.
  const char* start = reinterpret_cast<const char*>(header);
  return from_image({start, start + header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr)},
                    "linux-vdso.so.1");
}

const ElfFile& ObjectFile::elf() const { return *contents_->elf; }

const InstructionSet& ObjectFile::instruction_set() const { return InstructionSet::of(elf().machine()); }

const std::string& ObjectFile::path() const { return contents_->path; }

const std::string& ObjectFile::root() const { return contents_->root; }

const std::string& ObjectFile::build_id() const { return contents_->elf->build_id(); }

bool ObjectFile::is_whole() const {
  return contents_->elf->descriptor() >= 0 || contents_->elf->section(".text") != nullptr;
}

uint64_t ObjectFile::first_address() const { return contents_->elf->first_address(); }

std::string ObjectFile::read(uint64_t address, uint64_t size) const {
  return std::string(contents_->elf->read_address(address, size).view());
}

const GoTable* ObjectFile::go_table() const {
  std::call_once(contents_->go_table_read, [&] { contents_->go_table = GoTable::read(*contents_->elf); });
  return contents_->go_table.get();
}

std::vector<SourceFrame> ObjectFile::resolve(uint64_t address) {
  // Go's table comes before DWARF, so that stripping changes nothing.
  if (const auto function = go_function_at(*this, address)) return go_table()->frames_at(*function, address);
  Tables& tables = contents_->tables();
  if (const std::string target = tables.plt.target_of_stub(address); !target.empty())
    return {{.function = target + "@plt", .file = ""}};
  std::vector<SourceFrame> frames = contents_->frames_from_dwarf(address);
  if (frames.empty()) frames.emplace_back();
  // The inlined head of a function and the part that it calls are one call, and the part's frame stands for
  // it.
  if (frames.size() > 1 && contents_->calls_part_of(frames.back().function, address)) frames.pop_back();
  SourceFrame& real = frames.front();
  if (!real.function.empty()) return frames;
  if (const auto symbol = tables.symbols.find(address)) real.function = function_name(symbol->name);
  if (real.function.empty()) {
    const auto bounds = tables.unwind_table.function_at(address);
    real.function =
        fmt::format("{}+{:#x}", path().substr(path().rfind('/') + 1), bounds ? bounds->start : address);
    real.named = false;
  }
  return frames;
}

std::optional<AddressRange> ObjectFile::function_at(uint64_t address) {
  if (const auto function = go_function_at(*this, address)) return function->range;
  const Tables& tables = contents_->tables();
  const auto symbol = tables.symbols.find(address);
  return symbol ? symbol->range : tables.unwind_table.function_at(address);
}

std::string ObjectFile::variable_at(uint64_t address) {
  const auto symbol = contents_->tables().symbols.find_variable(address);
  if (!symbol) return "";
  const std::string name = function_name(symbol->name);
  return address == symbol->range.start ? name : fmt::format("{}+{:#x}", name, address - symbol->range.start);
}

std::optional<CallSite> ObjectFile::call_before(uint64_t address, TracedValue argument) {
  const auto bounds = function_at(address - 1);
  if (!bounds || bounds->size() > kMaxDecodedFunction) return std::nullopt;
  const auto call = trace_call(read(bounds->start, bounds->size()), bounds->start, address, argument);
  if (!call) return std::nullopt;
  Tables& tables = contents_->tables();
  const auto symbol = tables.symbols.find(bounds->start);
  return CallSite{.call = *call,
                  .function_start = bounds->start,
                  .function = symbol ? function_name(symbol->name) : "",
                  .imported_callee = call->target        ? tables.plt.target_of_stub(*call->target)
                                     : call->target_slot ? tables.plt.target_of_slot(*call->target_slot)
                                                         : ""};
}

std::string system_call_name(int number) {
  switch (number) {
#include "system_call_cases.inc"
    default:
      return fmt::format("syscall_{}", number);
  }
}

// The first 16 bytes, read as a little-endian GUID, and an age of 0.
std::string breakpad_id(const std::string& build_id) {
  std::string digits = absl::AsciiStrToUpper(build_id);
  digits.resize(32, '0');
  std::string id;
  for (const int byte : {3, 2, 1, 0, 5, 4, 7, 6}) id += digits.substr(2 * byte, 2);
  return id + digits.substr(16) + "0";
}

}  // namespace gyre::symbols
