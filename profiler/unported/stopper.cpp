// Stands in for profiler/stopper/ on a CPU where a call that a stop has cut short cannot be continued.
#include "profiler/stopper/stopper.h"

#include <fmt/format.h>
#include <poll.h>

#include <cstring>

#include "platform/cpu/architecture.h"
#include "platform/io/unix_socket.h"
#include "profiler/stopper/protocol.h"

namespace gyre::stopper {

// Refuses each thread, which the collector then counts as not sampled, and explains in a note.
void serve(int64_t /*interval*/) {
  for (pollfd orders{kDescriptor, POLLIN, 0}; poll(&orders, 1, -1) >= 0;) {
    const std::optional<Message> message = receive_message(kDescriptor);
    Order order{};
    if (!message || message->bytes.size() != sizeof order) return;
    std::memcpy(&order, message->bytes.data(), sizeof order);
    const Report refusal{order.serial, Report::kRefusal};
    const std::string_view bytes(reinterpret_cast<const char*>(&refusal), sizeof refusal);
    if (order.stack_bytes != 0)
      send_message(kDescriptor, fmt::format("{}gyre cannot sample by stops on " GYRE_CPU_NAME, bytes));
  }
}

}  // namespace gyre::stopper
