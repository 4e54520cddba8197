#include "profiler/symbols/elf/plt.h"

#include "profiler/symbols/elf/calls.h"
#include "profiler/symbols/elf/demangle.h"

namespace gyre::symbols {
namespace {

constexpr uint64_t kMaxStubSize = 16;
constexpr uint64_t kMaxImportName = 8 << 10;

const Elf64_Shdr* stub_section_at(const ElfFile& elf, uint64_t address) {
  for (const Elf64_Shdr& section : elf.sections()) {
    if (address - section.sh_addr >= section.sh_size) continue;
    if (elf.name_of(section).starts_with(".plt") || elf.name_of(section) == ".iplt") return &section;
  }
  return nullptr;
}

}  // namespace

std::string Plt::target_of_stub(uint64_t address) {
  const Elf64_Shdr* section = stub_section_at(elf_, address);
  if (section == nullptr) return "";
  // Not every linker states the size of a stub. A sample is at the start of an instruction, though.
  const bool sized = section->sh_entsize == 8 || section->sh_entsize == kMaxStubSize;
  const uint64_t start = sized ? address - (address - section->sh_addr) % section->sh_entsize : address;
  const auto slot = slot_of_stub(elf_, start);
  return slot ? target_of_slot(*slot) : "";
}

std::string Plt::target_of_slot(uint64_t slot) {
  if (!relocations_) read_relocations();
  const auto relocation = relocations_->find(slot);
  return relocation == relocations_->end() ? "" : target_of(relocation->second);
}

void Plt::read_relocations() {
  relocations_.emplace();
  for (const char* name : {".rela.plt", ".rela.dyn"}) {
    const Bytes table = elf_.read_section(elf_.section(name));
    for (const Elf64_Rela& relocation : table.as<Elf64_Rela>()) {
      if (InstructionSet::of(elf_.machine()).fills_jump_slot(ELF64_R_TYPE(relocation.r_info)))
        relocations_->emplace(relocation.r_offset, relocation);
    }
  }
}

std::string Plt::target_of(const Elf64_Rela& relocation) const {
  const uint64_t index = ELF64_R_SYM(relocation.r_info);
  if (index == 0) {  // an indirect function of this object, named by the code that chooses it
    const auto chooser = symbols_.find(relocation.r_addend);
    return chooser ? function_name(chooser->name) : "";
  }
  const Elf64_Shdr* symbols = elf_.section(".dynsym");
  const Elf64_Shdr* names = elf_.section(".dynstr");
  if (symbols == nullptr || names == nullptr) return "";
  const auto symbol = load<Elf64_Sym>(
      elf_.read_address(symbols->sh_addr + index * sizeof(Elf64_Sym), sizeof(Elf64_Sym)).view());
  if (!symbol) return "";
  return function_name(elf_.read_address(names->sh_addr + symbol->st_name, kMaxImportName).string_at(0));
}

}  // namespace gyre::symbols
