#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace gyre::test {
namespace {

constexpr uint64_t kEdgeIntegers[] = {0,          1,         0x7f,      0x80,           0xffff,    INT32_MAX,
                                      UINT32_MAX, INT64_MAX, 1UL << 63, UINT64_MAX - 7, UINT64_MAX};
// clang-format off
constexpr const char* kJsonValues[] = {
    "-1", "0", "1", "2", "3", "12", "17", "0.5", "1e308", "-1e14", "4294967295", "18446744073709551615",
    "0.00000000001e-2147483639", "null", "true", "[]", "{}", "[[0]]", R"("")", R"("0x")", R"("{}")",
    R"("\u0000")", R"j(" (in )")j", R"j("( (:1:)[9]")j"};
// clang-format on

uint64_t setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::strtoull(value, nullptr, 10) : 1;
}

}  // namespace

Mutator::Mutator() : random_(setting("FUZZ_SEED")) {}

int Mutator::rounds(int usual) { return usual * static_cast<int>(setting("FUZZ_SCALE")); }

void Mutator::overwrite(std::string& bytes, size_t start, size_t size) {
  for (uint64_t edits = 1 + below(3); edits > 0 && size > 0; --edits) {
    const size_t width = size_t{1} << below(4);
    const size_t offset = below(size) / width * width;
    const size_t count = std::min(width, size - offset);
    uint64_t value = 0;
    std::memcpy(&value, &bytes[start + offset], count);
    const uint64_t choices[] = {random_(), value + below(17) - 8, below(bytes.size()),
                                kEdgeIntegers[below(std::size(kEdgeIntegers))]};
    std::memcpy(&bytes[start + offset], &choices[below(std::size(choices))], count);
  }
}

void Mutator::splice(std::string& bytes) {
  const std::string piece = bytes.substr(below(bytes.size()), 1 + below(24));
  const size_t place = below(bytes.size());
  bytes.replace(place, below(24), piece);
}

std::string Mutator::binary(std::string bytes) {
  overwrite(bytes, 0, bytes.size());
  if (below(4) == 0) splice(bytes);
  if (below(8) == 0) bytes.resize(1 + below(bytes.size()));
  return bytes;
}

std::string Mutator::json(std::string bytes) {
  for (uint64_t edits = 1 + below(3); edits > 0; --edits) {
    const bool is_string = below(4) == 0;
    const size_t start = bytes.find_first_of(is_string ? "\"" : "0123456789", below(bytes.size()));
    if (start == std::string::npos || below(8) == 0) {
      splice(bytes);
      continue;
    }
    const size_t end =
        is_string ? bytes.find('"', start + 1) + 1 : bytes.find_first_not_of("0123456789.", start);
    bytes.replace(start, end - start, kJsonValues[below(std::size(kJsonValues))]);
  }
  return bytes;
}

}  // namespace gyre::test
