#include "profiler/attach/inspect/remote_module.h"

#include "platform/cpu/architecture.h"
#include "platform/cpu/raw_syscall.h"
#include "platform/cpu/relocations.h"
#include "profiler/symbols/elf/unwind_table.h"

namespace gyre::attach {

std::optional<RemoteModule> RemoteModule::at(pid_t tid, const proc::Mapping& first) {
  auto elf = symbols::ElfFile::in_process(tid, first.start);
  if (!elf || elf->machine() != cpu::kElfMachine) return std::nullopt;
  return RemoteModule(first.path, std::move(elf));
}

std::optional<Range> RemoteModule::find(std::string_view name) const {
  const auto symbol = symbols_.find(name);
  return symbol ? std::optional(in_process(symbol->st_value, symbol->st_value + symbol->st_size))
                : std::nullopt;
}

std::vector<RemoteModule::Symbol> RemoteModule::exported_functions() const {
  const symbols::SymbolList list = symbols_.all();
  std::vector<Symbol> functions;
  for (const Elf64_Sym& symbol : list.all()) {
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
      functions.push_back(
          {list.name_of(symbol), in_process(symbol.st_value, symbol.st_value + symbol.st_size)});
  }
  return functions;
}

std::vector<uint64_t> RemoteModule::function_starts() const {
  std::vector<uint64_t> starts = symbols::UnwindTable(*elf_).starts();
  for (uint64_t& start : starts) start += elf_->bias();
  return starts;
}

Range RemoteModule::room_after_code() const {
  const auto round_up = [](uint64_t address, uint64_t unit) { return (address + unit - 1) / unit * unit; };
  Range room;
  for (const Elf64_Phdr& segment : elf_->segments()) {
    if (segment.p_type != PT_LOAD) continue;
    const uint64_t start = elf_->bias() + segment.p_vaddr;
    if (start < room.end) room = {};  // another segment shares the page
    if ((segment.p_flags & PF_X) != 0)
      room = {round_up(start + segment.p_memsz, 8), round_up(start + segment.p_memsz, cpu::page_size())};
  }
  return room;
}

}  // namespace gyre::attach
