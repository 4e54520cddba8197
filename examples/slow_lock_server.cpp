// A threaded server with a fault for a profiler to find: four workers, yet hardly faster than one.
//
// In the profile, the workers spend most of their time blocked in Catalog::price_of. Follow the one
// that is running at that moment: it sorts the whole catalog while it holds the lock. The marker chart
// shows the same: a slow "browse" always lies beside another worker's "rank best sellers".
//
// usage: slow_lock_server [REQUESTS_PER_CLIENT]
#include <gyre/gyre.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace shop {

constexpr int kWorkers = 4;
constexpr int kProducts = 100'000;

struct Request {
  int product;
  bool is_purchase;
};

class Catalog {
 public:
  Catalog() {
    std::minstd_rand random;
    for (int id = 0; id < kProducts; ++id) sales_.push_back(random() % 10'000);
  }

  [[gnu::noinline]] long price_of(int product) {
    const std::lock_guard lock(mutex_);
    return 100 + sales_[product] / 10;
  }

  [[gnu::noinline]] void record_sale(int product) {
    const std::lock_guard lock(mutex_);
    ++sales_[product];
    rank_best_sellers();
  }

 private:
  [[gnu::noinline]] void rank_best_sellers() {
    const gyre::Span span("rank best sellers");
    ranking_ = sales_;
    std::ranges::sort(ranking_, std::greater());
  }

  std::mutex mutex_;
  std::vector<long> sales_;
  std::vector<long> ranking_;
};

[[gnu::noinline]] size_t render_page(int product, long price) {
  std::string page;
  for (int row = 0; row < 2000; ++row)
    page += "<li>" + std::to_string(product + row) + ": " + std::to_string(price) + "</li>";
  return page.size();
}

[[gnu::noinline]] size_t handle(Catalog& catalog, const Request& request) {
  const gyre::Span span(request.is_purchase ? "purchase" : "browse");
  const long price = catalog.price_of(request.product);
  if (request.is_purchase) catalog.record_sale(request.product);
  return render_page(request.product, price);
}

void serve(Catalog& catalog, int connection, int number) {
  pthread_setname_np(pthread_self(), ("worker-" + std::to_string(number)).c_str());
  for (Request request{}; read(connection, &request, sizeof request) == sizeof request;) {
    const size_t reply = handle(catalog, request);
    if (write(connection, &reply, sizeof reply) != sizeof reply) break;
  }
  close(connection);
}

void send_requests(int connection, int number, int count) {
  pthread_setname_np(pthread_self(), ("client-" + std::to_string(number)).c_str());
  std::minstd_rand random(number);
  for (int sent = 0; sent < count; ++sent) {
    const Request request{static_cast<int>(random() % kProducts), random() % 8 == 0};
    size_t reply = 0;
    if (write(connection, &request, sizeof request) != sizeof request ||
        read(connection, &reply, sizeof reply) != sizeof reply) {
      std::perror("request");
      std::exit(1);
    }
  }
  close(connection);
}

}  // namespace shop

int main(int argc, char** argv) {
  const int requests = argc > 1 ? std::atoi(argv[1]) : 600;
  const auto start = std::chrono::steady_clock::now();
  shop::Catalog catalog;
  std::vector<std::jthread> threads;
  for (int number = 1; number <= shop::kWorkers; ++number) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) {
      std::perror("socketpair");
      std::exit(1);
    }
    threads.emplace_back(shop::serve, std::ref(catalog), ends[0], number);
    threads.emplace_back(shop::send_requests, ends[1], number, requests);
  }
  threads.clear();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::printf("served %d requests in %.2f s\n", requests * shop::kWorkers, elapsed.count());
}
