#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/unique_fd.h"

namespace gyre::listen {

struct Response {
  int status = 200;
  std::vector<std::pair<std::string, std::string>> headers = {};
  std::string body = {};
  std::string_view lasting_body = {};  // is sent in place of `body`, without a copy
};

// One client's connection, which carries one request and its response. Each of its waits ends at a deadline,
// or when the descriptor `stop` becomes readable.
class Exchange {
 public:
  // Thrown for a request that is malformed, too large, too slow or cut short.
  struct BadRequest {
    int status;
  };

  // The socket must not block.
  Exchange(UniqueFd socket, int stop, size_t max_body_bytes);
  ~Exchange();

  // Reads the request up to its body. The four methods below it need that.
  void read_head();
  std::string method() const;
  std::string path() const;
  std::optional<std::string> parameter(std::string_view name) const;
  std::optional<std::string> header(const char* name) const;

  const std::string& read_body();

  // False if the client left or the server stopped first.
  bool sleep_until(int64_t time) const;

  void respond(const Response& response, int64_t time_allowed);

 private:
  enum class Outcome : uint8_t { kReady, kStopped, kTimedOut };
  struct Parser;

  Outcome await(short events, int64_t deadline) const;
  bool receive(int64_t deadline);
  void parse_more(int64_t deadline);
  bool send_all(std::string_view bytes, int64_t deadline) const;

  UniqueFd socket_;
  int stop_;
  std::string unparsed_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace gyre::listen
