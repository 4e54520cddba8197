#include "profiler/cli/record_summary.h"

#include <cstdio>

#include "platform/error.h"
#include "profiler/view/view.h"

namespace gyre::cli {

bool end_with_summary(const control::OwnedCollector& collector, bool opens_viewer) {
  try {
    const std::string reply =
        control::await_reply(collector.link.get(), collector.invitation.collector_pid).bytes;
    const size_t split = reply.find('\0');  // the summary, and then the file's path
    std::fputs(reply.c_str(), stderr);
    if (opens_viewer && split + 1 < reply.size()) view::view_profile(reply.substr(split + 1));
    return true;
  } catch (const Error& error) {
    std::fprintf(stderr, "gyre: %s\n", error.what());
    return false;
  }
}

}  // namespace gyre::cli
