#pragma once

#include <cstdint>
#include <string>

#include "json/json_input.h"
#include "profiler/heap/graph.h"

namespace gyre::heap {

// The bytes of a file that was opened to see whether it is JSON, and is not. Opening it again would not
// work on a pipe. Reading past the end throws an Error.
class BinaryInput {
 public:
  BinaryInput(json::JsonInput& file, const char* format) : file_(file), format_(format) {}

  bool at_end() const { return file_.head().empty(); }
  uint64_t offset() const { return file_.Tell(); }

  uint8_t byte() {
    if (at_end()) truncated("it ends inside a record");
    return file_.Take();
  }

  uint64_t little_endian(int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) value |= uint64_t{byte()} << 8 * i;
    return value;
  }

  uint32_t big_endian_32() { return __builtin_bswap32(little_endian(4)); }

  uint64_t leb128() {
    uint64_t value = 0;
    for (int shift = 0; shift < 63; shift += 7) {
      const uint64_t part = byte();
      value |= (part & 0x7f) << shift;
      if (part < 0x80) return value;
    }
    reject(fmt::format("the number before byte {} is too large", offset()));
  }

  // Grows with what is read, so a length that lies costs nothing.
  std::string text(uint64_t length) {
    if (length > json::kMaxTokenBytes) {
      reject(fmt::format("the string at byte {} is longer than the limit of {} MiB", offset(),
                         json::kMaxTokenBytes >> 20));
    }
    std::string bytes;
    while (bytes.size() < length) bytes.push_back(static_cast<char>(byte()));
    return bytes;
  }

  [[noreturn]] void reject(std::string_view problem) const {
    fail("{} is not a valid {}: {}", file_.name(), format_, problem);
  }
  [[noreturn]] void truncated(std::string_view sign) const {
    fail("{} is a truncated or damaged {}: {}, at byte {}", file_.name(), format_, sign, offset());
  }

 private:
  json::JsonInput& file_;
  const char* format_;
};

// Reads a heap dump of the Avian JVM: a depth-first walk, in tagged records.
Graph read_avian_dump(BinaryInput& input, uint64_t word_size);

// Reads a heap snapshot of Mono: chunks of records, in any order.
Graph read_mono_snapshot(BinaryInput& input);

}  // namespace gyre::heap
