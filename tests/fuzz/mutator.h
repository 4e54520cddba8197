#pragma once

#include <cstdint>
#include <random>
#include <string>

namespace gyre::test {

// Makes damaged copies of valid files. The copies are the same on every run, unless the environment variable
// FUZZ_SEED is set; FUZZ_SCALE multiplies their number.
class Mutator {
 public:
  Mutator();

  // How many copies to try, where the test suite can afford `usual`.
  static int rounds(int usual);
  uint64_t below(uint64_t limit) { return random_() % limit; }

  // Overwrites a few bytes or integers in the range, and keeps every offset as it is.
  void overwrite(std::string& bytes, size_t start, size_t size);
  // Overwrites, and now and then also moves or cuts off a part.
  std::string binary(std::string bytes);
  // Mostly replaces numbers and strings with other values, so that the copy gets past the parser.
  std::string json(std::string bytes);

 private:
  void splice(std::string& bytes);

  std::mt19937_64 random_;
};

}  // namespace gyre::test
