#include "tests/symbols/subject.h"

#include <fcntl.h>

#include <sstream>

#include "platform/error.h"
#include "tests/support/paths.h"

namespace gyre::test {

std::shared_ptr<symbols::ObjectFile> open_object(const std::string& path, const std::string& root) {
  return symbols::ObjectFile::open(UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC)), path, root);
}

Strings names_at(symbols::ObjectFile& object, uint64_t address) {
  Strings names;
  for (const symbols::SourceFrame& frame : object.resolve(address)) names.push_back(frame.function);
  return names;
}

uint64_t address_of(const std::string& path, const std::string& symbol) {
  const std::string table = output_of({"sh", "-c", "nm $0; nm -D --without-symbol-versions $0; true", path});
  const size_t end = table.find(" " + symbol + "\n");
  if (end == std::string::npos) fail("{} has no symbol {}", path, symbol);
  return std::stoull(table.substr(table.rfind('\n', end) + 1, 16), nullptr, 16);
}

Subject::Subject(const std::string& compiler, const std::string& more_files) {
  directory.copy(source_path("tests/symbols/programs/sites.cpp"));
  shell(compiler + " sites.cpp -o app " + more_files);
  std::istringstream lines(output_of({path}));
  std::string tag;
  for (Site site = {0, {0, 0, 0}};
       lines >> tag >> site.address >> site.lines[0] >> site.lines[1] >> site.lines[2];) {
    std::erase((sites[tag] = site).lines, 0);
  }
}

void Subject::shell(const std::string& command) const {
  output_of({"sh", "-c", command}, {.cwd = directory.path()});
}

void Subject::split_off_debug_file() const {
  shell("objcopy --only-keep-debug app app.debug && strip app && objcopy --add-gnu-debuglink=app.debug app");
}

}  // namespace gyre::test
