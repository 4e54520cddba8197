#include "profiler/view/source_files.h"

#include <absl/strings/ascii.h>
#include <sys/stat.h>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/symbols/base/regular_file.h"

namespace gyre::view {
namespace {

constexpr off_t kMaxSize = 64 << 20;

// Of what compiles to native code.
constexpr std::string_view kExtensions =
    " c h i cc cp cpp cxx c++ hh hp hpp hxx h++ ii cppm ixx inc inl ipp icc tcc tpp txx def tbl gen in x xs"
    " s sx asm nasm cu cuh cl hip ispc m mm y yy ypp l ll lex re rl gperf td pyx pxd pxi py rs go zig d di "
    "nim"
    " swift vala odin v cr f for ftn f77 f90 f95 f03 f08 adb ads pas pp cob cbl cpy hs lhs ml mli mll mly "
    "jl ";

bool has_source_name(const std::string& path) {
  const std::string name = absl::AsciiStrToLower(path.substr(path.rfind('/') + 1));
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return path.find("/include/") != std::string::npos;  // as <vector> is
  return dot > 0 && name.find(' ', dot) == std::string::npos &&
         kExtensions.find(" " + name.substr(dot + 1) + " ") != std::string_view::npos;
}

}  // namespace

SourceFile read_source_file(const std::string& path) {
  const UniqueFd file = symbols::open_regular_file(path);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) fail("{} cannot be read", path);
  // It is the name at the end of any links that counts.
  if (!has_source_name(symbols::read_link(symbols::path_of_descriptor(file.get())))) {
    fail("{} does not have the name of a source file", path);
  }
  if (status.st_size > kMaxSize) fail("{} is larger than {} MB", path, kMaxSize >> 20);
  std::string bytes(status.st_size, '\0');
  if (!symbols::read_at(file.get(), 0, bytes) || bytes.find('\0') != std::string::npos) {
    fail("{} cannot be read as text", path);
  }
  return {valid_utf8(bytes), status.st_mtime};
}

}  // namespace gyre::view
