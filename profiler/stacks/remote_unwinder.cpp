#include "profiler/stacks/remote_unwinder.h"

#include "profiler/stacks/module_rules.h"

namespace gyre::stacks {

struct RemoteUnwinder::Module {
  std::unique_ptr<symbols::ElfFile> elf;
  std::optional<ModuleRules> rules;  // unless it is no ELF file
};

RemoteUnwinder::RemoteUnwinder(pid_t pid) : pid_(pid), reader_(pid) {}

RemoteUnwinder::~RemoteUnwinder() = default;

void RemoteUnwinder::use_mappings(std::vector<proc::Mapping> mappings) { mappings_ = std::move(mappings); }

void RemoteUnwinder::prepare() {
  use_mappings(proc::mappings(pid_));
  const auto first_code = std::ranges::find(mappings_, true, &proc::Mapping::executable);
  if (first_code == mappings_.end()) return;
  if (const Place place = find(first_code->start, false); place.rules != nullptr) place.rules->read_table();
}

bool RemoteUnwinder::walk(pid_t tid, const cpu::Registers& registers, std::vector<StackFrame>& frames,
                          std::vector<cpu::Registers>* frame_registers) {
  // Only the main thread is sure to outlast the others, and it may have ended before them.
  if (reader_ != tid && proc::has_ended(proc::thread_stat(pid_, reader_).state)) {
    reader_ = tid;
    modules_.clear();
  }
  auto memory = StackMemory::of_thread(tid);
  return stacks::walk(registers, memory, *this, frames, frame_registers) == WalkEnd::kRoot;
}

Code::Place RemoteUnwinder::find(uintptr_t address, bool /*may_search*/) {
  const proc::Mapping* mapping = proc::find_mapping(mappings_, address);
  if (mapping == nullptr || !mapping->executable) return {};
  if (mapping->path.empty()) return {.is_code = true};
  const proc::Mapping* first = mapping;
  while (first != mappings_.data() && (first->offset != 0 || first->path != mapping->path)) --first;
  std::unique_ptr<Module>& module = modules_[{first->start, mapping->inode}];
  if (module == nullptr) {
    module = std::make_unique<Module>();
    if (first->path == mapping->path) module->elf = symbols::ElfFile::in_process(reader_, first->start);
    if (module->elf) module->rules.emplace(*module->elf, mapping->path, "/");
  }
  return module->rules ? Place{true, 1, &*module->rules, module->elf->bias()} : Place{.is_code = true};
}

}  // namespace gyre::stacks
