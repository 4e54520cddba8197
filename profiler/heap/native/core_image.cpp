#include "profiler/heap/native/core_image.h"

#include <map>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/heap/native/core_file.h"
#include "profiler/stacks/module_rules.h"
#include "profiler/stacks/stack_walker.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::heap {
namespace {

using symbols::ElfFile;

constexpr uint64_t kLongestStack = 64 << 20;

// Stripping a file, or giving back its symbols, changes its headers but not its build id.
std::string difference(const ElfFile& file, const std::string& first_page) {
  const std::string_view page = first_page;
  const auto has = [&](const Elf64_Phdr& segment) {
    return segment.p_offset + segment.p_filesz <= page.size();
  };
  const std::span segments(reinterpret_cast<const char*>(file.segments().data()),
                           file.segments().size_bytes());
  for (const Elf64_Phdr& segment : file.segments()) {
    if (segment.p_type == PT_NOTE && has(segment) &&
        file.read(segment.p_offset, segment.p_filesz).view() !=
            page.substr(segment.p_offset, segment.p_filesz))
      return "its build id differs";
  }
  return page.find(std::string_view(segments.data(), segments.size())) == page.npos ? "its segments differ"
                                                                                    : "";
}

// Null if the mapping is not the start of a module.
std::unique_ptr<Module> open_module(const CoreFile& core, const proc::Mapping& first, const std::string& root,
                                    ProcessImage& image) {
  // Segments that are aligned for larger pages have gaps between them.
  const bool has_more = std::ranges::any_of(core.mappings, [&](const proc::Mapping& each) {
    return each.inode == first.inode &&
           (each.start == first.end || (first.executable && each.start > first.end));
  });
  const std::string first_page = core.read(first.start, kPage);
  const bool is_elf = first_page.starts_with(ELFMAG);
  if (!has_more || (!is_elf && !first_page.empty()) || first.path.starts_with("/memfd:")) return nullptr;
  const std::string path = root + first.path;
  auto file = ElfFile::open(symbols::open_regular_file(path));
  if (file == nullptr && !is_elf) return nullptr;
  const std::string shown = printable(path);
  if (file == nullptr)
    fail("{} needs {}, which is missing; --root names a directory that has the process's files", core.name,
         shown);
  if (!is_elf) {
    image.warnings.push_back(
        fmt::format("{} lacks the headers of {}, so that file is taken on trust", core.name, shown));
  } else if (const std::string problem = difference(*file, first_page); !problem.empty()) {
    fail("{} is not the file that the process of {} had: {}; --root names a directory that has the right one",
         shown, core.name, problem);
  }
  return Module::of_file(std::move(file), first, root.empty() ? "/" : root,
                         first.contains(core.program_headers));
}

Modules open_modules(const CoreFile& core, const std::string& root, ProcessImage& image) {
  std::vector<std::unique_ptr<Module>> modules;
  for (const proc::Mapping& mapping : core.mappings) {
    if (mapping.inode == 0 || mapping.offset != 0 ||
        (!modules.empty() && modules.back()->range().contains(mapping.start)))
      continue;
    if (auto module = open_module(core, mapping, root, image)) modules.push_back(std::move(module));
  }
  return Modules(std::move(modules));
}

class CodeOfModules final : public stacks::Code {
 public:
  explicit CodeOfModules(const Modules& modules) : modules_(modules) {}

  Place find(uintptr_t address, bool /*may_search*/) override {
    const Module* module = modules_.find(address);
    if (module == nullptr || !module->file()->is_code(address - module->bias())) return {};
    stacks::ModuleRules& rules =
        rules_.try_emplace(module, *module->file(), module->path(), module->root()).first->second;
    return {true, 1, &rules, module->bias()};
  }

 private:
  const Modules& modules_;
  std::map<const Module*, stacks::ModuleRules> rules_;
};

ThreadState state_of(const CoreFile& core, const CoreFile::Thread& thread, CodeOfModules& code) {
  ThreadState state =
      ThreadState::of_stopped(thread.tid, core.command, thread.registers, thread.vector_words);
  const uint64_t sp = thread.registers.sp();
  const proc::Mapping* mapping = proc::find_mapping(core.mappings, sp);
  const std::string stack =
      mapping == nullptr ? "" : core.read(sp, std::min(mapping->end - sp, kLongestStack));
  auto memory = stacks::StackMemory::of_copy(sp, stack);
  state.frames_complete = stacks::walk(thread.registers.for_unwinding(), memory, code, state.frames,
                                       &state.frame_registers) == stacks::WalkEnd::kRoot;
  return state;
}

}  // namespace

void read_core(const std::string& path, const std::string& root, ProcessImage& image) {
  const CoreFile core(path);
  image.name = "the process of " + core.name;
  image.mappings = core.mappings;
  image.modules = open_modules(core, root, image);
  // Of a module, only what the process can have written to is wanted: its code and constants are no roots.
  std::vector<MemoryCopy::Saved> saved = core.saved;
  std::erase_if(saved, [&](const MemoryCopy::Saved& part) {
    const proc::Mapping* mapping = proc::find_mapping(core.mappings, part.range.start);
    return mapping == nullptr ||
           !may_hold_pointers(*mapping, mapping == &core.mappings.back() ? nullptr : mapping + 1);
  });
  image.memory.load(core.file.get(), saved);
  image.allocator = glibc::find_allocator(image.memory, image.modules);
  image.other_malloc = find_other_malloc(image.modules, image.allocator);
  CodeOfModules code(image.modules);
  for (const CoreFile::Thread& thread : core.threads) image.threads.push_back(state_of(core, thread, code));
}

}  // namespace gyre::heap
