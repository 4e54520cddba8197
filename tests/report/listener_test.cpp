#include "profiler/listen/listener.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <atomic>
#include <csignal>

#include "platform/error.h"
#include "tests/report/profile_builder.h"

namespace gyre::test {
namespace {

using listen::Listener;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

std::string port_of(const Listener& listener) { return listener.url().substr(listener.url().rfind(':') + 1); }

class Client {
 public:
  Client(const Listener& listener, const std::string& request) {
    sockaddr_in address{AF_INET, htons(std::stoi(port_of(listener))), {htonl(INADDR_LOOPBACK)}, {}};
    if (connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
      fail_errno("connect");
    send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL);
  }

  std::string response() const {
    std::string text;
    char bytes[4096];
    for (ssize_t count = 0; (count = read(socket_.get(), bytes, sizeof bytes)) > 0;)
      text.append(bytes, count);
    return text;
  }

 private:
  UniqueFd socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

std::string request_for(const std::string& path, const std::string& host = "localhost") {
  return "GET " + path + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n";
}

std::string get(const Listener& listener, const std::string& path) {
  return Client(listener, request_for(path)).response();
}

std::string describe_call(listen::ProfileKind kind, int64_t from, int64_t to) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  EXPECT_LE(to, now.tv_sec * 1'000'000'000 + now.tv_nsec);
  return kind == listen::ProfileKind::kCpu ? fmt::format("cpu {}", to - from) : fmt::format("heap {}", from);
}

TEST(Listener, AnswersOnlyWhatItShould) {
  const Listener listener("0", describe_call);
  EXPECT_THAT(listener.url(), StartsWith("http://127.0.0.1:"));
  EXPECT_THAT(get(listener, "/debug/pprof/profile?seconds=1"), EndsWith("\r\n\r\ncpu 1000000000"));
  EXPECT_THAT(get(listener, "/debug/pprof/heap?gc=1"), EndsWith("heap 0"));
  EXPECT_THAT(get(listener, "/debug/pprof/allocs"), EndsWith("heap 0"));
  EXPECT_THAT(get(listener, "/debug/pprof/"), HasSubstr("/debug/pprof/profile"));
  EXPECT_THAT(get(listener, "/debug/pprof/goroutine"), StartsWith("HTTP/1.1 404"));
  for (const std::string seconds : {"0", "-1", "301", "1x", "99999999999999999999"}) {
    EXPECT_THAT(get(listener, "/debug/pprof/profile?seconds=" + seconds), StartsWith("HTTP/1.1 400"));
  }
  EXPECT_THAT(Client(listener, replaced(request_for("/debug/pprof/heap"), "GET", "POST")).response(),
              StartsWith("HTTP/1.1 405"));
  for (const char* host : {"example.test", "127.0.0.1.example.test:80", "localhost.example.test"}) {
    EXPECT_THAT(Client(listener, request_for("/", host)).response(), StartsWith("HTTP/1.1 403"));
  }
  EXPECT_THAT(Client(listener, request_for("/", "[::1]:80")).response(), StartsWith("HTTP/1.1 200"));
}

TEST(Listener, NamesAnAddressThatItCannotHave) {
  const Listener first(":0", describe_call);
  const auto error_for = [](const std::string& address) -> std::string {
    try {
      return Listener(address, describe_call).url();
    } catch (const Error& error) {
      return error.what();
    }
  };
  EXPECT_THAT(error_for("127.0.0.1:" + port_of(first)), HasSubstr("already in use"));
  for (const char* address : {"", "on", "65536", "localhost:", ":-1"})
    EXPECT_THAT(error_for(address), HasSubstr("PORT or HOST:PORT"));
}

TEST(Listener, LimitsItsClientsAndFreesThePlacesOfThoseWhoLeave) {
  const Listener listener("0", describe_call);
  std::deque<Client> waiting;
  while (waiting.size() < Listener::kMaxClients)
    waiting.emplace_back(listener, request_for("/debug/pprof/profile?seconds=300"));
  EXPECT_THAT(get(listener, "/"), StartsWith("HTTP/1.1 503"));
  waiting.pop_back();
  EXPECT_TRUE(eventually([&] { return get(listener, "/").starts_with("HTTP/1.1 200"); }));
}

// If the listener waited for any of these clients, the test would outlast its time limit or the bound below.
TEST(Listener, IsNotHeldUpBySlowClients) {
  std::atomic<int> calls = 0;
  auto listener = std::make_unique<Listener>("0", [&](listen::ProfileKind, int64_t, int64_t) {
    return std::string(++calls == 1 ? 32 << 20 : 1, 'x');
  });
  const Client never_reads(*listener, request_for("/debug/pprof/heap"));
  ASSERT_TRUE(eventually([&] { return calls == 1; }));
  const Client never_finishes(*listener, "GET /debug");
  const Client waits(*listener, request_for("/debug/pprof/profile?seconds=300"));
  EXPECT_THAT(get(*listener, "/debug/pprof/heap"), EndsWith("\r\n\r\nx"));
  const time_t start = time(nullptr);
  listener.reset();
  EXPECT_LT(time(nullptr) - start, 30);
  EXPECT_THAT(waits.response(), StartsWith("HTTP/1.1 503"));
}

TEST(Listener, LeavesSigpipeAlone) {
  std::signal(SIGPIPE, SIG_DFL);
  const Listener listener("0", describe_call);
  EXPECT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL);
}

TEST(Listener, GoShowsTheErrorOfASource) {
  const TempDir dir;
  const Listener listener(
      "0", [](listen::ProfileKind, int64_t, int64_t) -> std::string { fail("allocations are not sampled"); });
  const RunResult result = run({"go", "tool", "pprof", "-top", listener.url() + "/debug/pprof/heap"},
                               {.env = {"HOME=" + dir.path()}});
  EXPECT_THAT(result.err, HasSubstr("allocations are not sampled"));
}

}  // namespace
}  // namespace gyre::test
