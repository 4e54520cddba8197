#pragma once

#include <memory>
#include <string>

#include "profiler/symbols/elf/elf_file.h"

namespace gyre::symbols {

bool has_dwarf(const ElfFile& elf);

// The separate debug file of `elf`, which a process with the root directory `root` found at `path`:
// by build id, by debug link, then from debuginfod. Null unless one is found that matches.
std::unique_ptr<ElfFile> find_debug_file(const ElfFile& elf, const std::string& path, const std::string& root,
                                         bool may_download = true);

// The symbols that Fedora and its kin keep, compressed, in their stripped binaries (MiniDebugInfo).
std::unique_ptr<ElfFile> embedded_symbol_file(const ElfFile& elf);

// The file into which `dwz` has moved what `debug_file` shares with others.
std::unique_ptr<ElfFile> find_shared_debug_file(const ElfFile& debug_file, const std::string& root);

}  // namespace gyre::symbols
