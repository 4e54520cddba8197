#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "profiler/symbols/object_file.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace gyre::test {

std::shared_ptr<symbols::ObjectFile> open_object(const std::string& path, const std::string& root = "/");

// The names of the frames at an address, outermost first.
Strings names_at(symbols::ObjectFile& object, uint64_t address);

// A symbol's address as `nm` has it.
uint64_t address_of(const std::string& path, const std::string& symbol);

// programs/sites.cpp, built into "app" in a directory of its own, with what it says of itself.
struct Subject {
  struct Site {
    uint64_t address;
    std::vector<uint32_t> lines;  // outermost first
  };

  explicit Subject(const std::string& compiler = "g++ -O2 -g", const std::string& more_files = "");

  void shell(const std::string& command) const;
  // Moves the debug information and the symbols to "app.debug".
  void split_off_debug_file() const;
  uint64_t operator[](const std::string& tag) const { return sites.at(tag).address; }

  TempDir directory;
  std::string path = directory / "app";
  std::string source = directory / "sites.cpp";
  std::map<std::string, Site> sites;
};

inline const std::string kTotal = "shop::Cart::total(shop::Item const&) const";
inline const std::string kCheckout = "shop::checkout(shop::Item const&, int, long)";

// Checks the names, inlined calls, files and lines at every site.
void expect_all_frames(const Subject& subject, const std::string& root = "/");

}  // namespace gyre::test
