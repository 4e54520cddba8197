#include "platform/io/sink.h"

#include <zlib.h>

#include <memory>
#include <vector>

namespace gyre {

void write_gzip(const Sink& sink, const std::function<void(const Sink&)>& write) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  constexpr size_t kChunk = 1 << 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> owner(&stream, deflateEnd);
  std::vector<char> packed(kChunk);
  const auto compress = [&](std::string_view bytes, int flush) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
    stream.avail_in = bytes.size();
    do {
      stream.next_out = reinterpret_cast<Bytef*>(packed.data());
      stream.avail_out = kChunk;
      deflate(&stream, flush);
      sink({packed.data(), kChunk - stream.avail_out});
    } while (stream.avail_out == 0);
  };
  write([&](std::string_view bytes) {
    for (size_t done = 0; done < bytes.size(); done += kChunk)
      compress(bytes.substr(done, kChunk), Z_NO_FLUSH);
  });
  compress({}, Z_FINISH);
}

std::string gzip_of(const std::function<void(const Sink&)>& write) {
  std::string packed;
  write_gzip([&](std::string_view bytes) { packed += bytes; }, write);
  return packed;
}

}  // namespace gyre
