// Boost.Beast parses the request. It is given bytes and never sees the socket, so all waiting is done here.
#include "profiler/listen/http_exchange.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <charconv>

#include "platform/signal_safe/clock.h"

namespace gyre::listen {
namespace {

namespace http = boost::beast::http;

constexpr size_t kMaxHeadBytes = 16 << 10;
constexpr int64_t kHeadTime = 5 * clock::kSecond;
constexpr int64_t kBodyTime = 60 * clock::kSecond;
constexpr int64_t kTimeToLeave = clock::kSecond;

std::string_view view_of(boost::beast::string_view text) { return {text.data(), text.size()}; }

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (const char *next = text.data(), *end = next + text.size(); next < end;) {
    uint8_t byte = 0;
    const bool is_escape =
        *next == '%' && end - next >= 3 && std::from_chars(next + 1, next + 3, byte, 16).ptr == next + 3;
    decoded += is_escape ? static_cast<char>(byte) : *next;
    next += is_escape ? 3 : 1;
  }
  return decoded;
}

}  // namespace

struct Exchange::Parser : http::request_parser<http::string_body> {};

Exchange::Exchange(UniqueFd socket, int stop, size_t max_body_bytes)
    : socket_(std::move(socket)), stop_(stop), parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kMaxHeadBytes);
  parser_->body_limit(max_body_bytes);
}

Exchange::~Exchange() = default;

Exchange::Outcome Exchange::await(short events, int64_t deadline) const {
  pollfd waits[] = {{socket_.get(), events, 0}, {stop_, POLLIN, 0}};
  const int64_t left = deadline - clock::now();
  const timespec timeout = clock::to_timespec(left);
  if (left <= 0 || ppoll(waits, std::size(waits), &timeout, nullptr) == 0) return Outcome::kTimedOut;
  return waits[0].revents != 0 ? Outcome::kReady : Outcome::kStopped;
}

bool Exchange::sleep_until(int64_t time) const { return await(POLLRDHUP, time) == Outcome::kTimedOut; }

bool Exchange::receive(int64_t deadline) {
  char bytes[16 << 10];
  const ssize_t count =
      await(POLLIN, deadline) == Outcome::kReady ? recv(socket_.get(), bytes, sizeof bytes, 0) : 0;
  if (count > 0) unparsed_.append(bytes, count);
  return count > 0;
}

void Exchange::parse_more(int64_t deadline) {
  boost::beast::error_code error = http::error::need_more;
  if (!unparsed_.empty()) unparsed_.erase(0, parser_->put(boost::asio::buffer(unparsed_), error));
  if (!error) return;
  if (error == http::error::body_limit) throw BadRequest{413};
  // The parser has no limit for the lines between the chunks of a body.
  if (error == http::error::header_limit || unparsed_.size() > 2 * kMaxHeadBytes) throw BadRequest{431};
  if (error != http::error::need_more) throw BadRequest{400};
  if (!receive(deadline)) throw BadRequest{408};
}

void Exchange::read_head() {
  const int64_t deadline = clock::now() + kHeadTime;
  while (!parser_->is_header_done()) parse_more(deadline);
}

const std::string& Exchange::read_body() {
  const int64_t deadline = clock::now() + kBodyTime;
  if (header("Expect") == "100-continue") send_all("HTTP/1.1 100 Continue\r\n\r\n", deadline);
  while (!parser_->is_done()) parse_more(deadline);
  return parser_->get().body();
}

std::string Exchange::method() const { return std::string(view_of(parser_->get().method_string())); }

std::string Exchange::path() const {
  const std::string_view target = view_of(parser_->get().target());
  return percent_decoded(target.substr(0, target.find('?')));
}

std::optional<std::string> Exchange::parameter(std::string_view name) const {
  const std::string_view target = view_of(parser_->get().target());
  if (target.find('?') == target.npos) return std::nullopt;
  const std::string query(target.substr(target.find('?') + 1));
  for (const std::string& pair : std::vector<std::string>(absl::StrSplit(query, '&'))) {
    const size_t equals = pair.find('=');
    if (percent_decoded(pair.substr(0, equals)) == name)
      return equals == pair.npos ? "" : percent_decoded(pair.substr(equals + 1));
  }
  return std::nullopt;
}

std::optional<std::string> Exchange::header(const char* name) const {
  const auto found = parser_->get().find(name);
  if (found == parser_->get().end()) return std::nullopt;
  return std::string(view_of(found->value()));
}

bool Exchange::send_all(std::string_view bytes, int64_t deadline) const {
  while (!bytes.empty() && await(POLLOUT, deadline) == Outcome::kReady) {
    const ssize_t count = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) break;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return bytes.empty();
}

void Exchange::respond(const Response& response, int64_t time_allowed) {
  constexpr int kNoContent = 204;
  const std::string_view body = response.lasting_body.empty() ? response.body : response.lasting_body;
  std::string head = fmt::format("HTTP/1.1 {} {}\r\nConnection: close\r\n", response.status,
                                 view_of(http::obsolete_reason(http::int_to_status(response.status))));
  if (response.status != kNoContent) head += fmt::format("Content-Length: {}\r\n", body.size());
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  const int64_t deadline = clock::now() + time_allowed;
  if (!send_all(head + "\r\n", deadline)) return;
  if (parser_->get().method() != http::verb::head) send_all(body, deadline);
  // Closing a socket that has unread bytes resets it, and the client may then miss the response.
  shutdown(socket_.get(), SHUT_WR);
  const int64_t last_moment = clock::now() + kTimeToLeave;
  while (!parser_->is_done() && receive(last_moment)) unparsed_.clear();
}

}  // namespace gyre::listen
