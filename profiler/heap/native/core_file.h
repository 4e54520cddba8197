#pragma once

#include <elf.h>

#include "platform/cpu/trace/traced_registers.h"
#include "platform/unique_fd.h"
#include "profiler/heap/memory/memory_copy.h"

namespace gyre::heap {

// What an ELF core file says of a process, as the kernel or gdb has written it.
struct CoreFile {
  struct Thread {
    pid_t tid;
    TracedRegisters registers;
    std::vector<uint64_t> vector_words = {};
  };

  // The file may be compressed by gzip, or be the standard input. Throws an Error unless it is a whole core
  // file of this kind of CPU.
  explicit CoreFile(const std::string& path);

  // The bytes at `address`. Empty unless the file has all of them.
  std::string read(uint64_t address, size_t size) const;

  std::string name;  // of the file, for messages
  UniqueFd file;
  std::string command;           // the process's name
  uint64_t program_headers = 0;  // the address of the executable's
  std::vector<Thread> threads;
  // Those of files have made-up inodes, and no permissions unless their memory is in the core.
  std::vector<proc::Mapping> mappings;
  std::vector<MemoryCopy::Saved> saved;

 private:
  void read_note(uint32_t type, std::string_view contents);
  void read_mapped_files(std::string_view contents);
  void add_segment(const Elf64_Phdr& segment);

  std::vector<proc::Mapping> files_;
  uint64_t stack_address_ = 0;
};

}  // namespace gyre::heap
