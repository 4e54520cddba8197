#include "profiler/cli/record_summary.h"

#include <cstdio>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/cli/offline_page.h"
#include "profiler/view/view.h"

namespace gyre::cli {
namespace {

void follow_up(const std::string& recording, const Afterwards& afterwards) {
  if (afterwards.writes_page) {
    const std::string page = write_page_of_recording(recording);
    fmt::print(stderr, "gyre: wrote {}, which opens in any browser\n", printable(page));
    if (afterwards.opens_viewer) show_page(page, true);
  } else if (afterwards.opens_viewer) {
    view::view_profile(recording);
  }
}

}  // namespace

bool end_with_summary(const control::OwnedCollector& collector, const Afterwards& afterwards) {
  try {
    const std::string reply =
        control::await_reply(collector.link.get(), collector.invitation.collector_pid).bytes;
    const size_t split = reply.find('\0');  // the summary, and then the file's path
    if (!afterwards.is_quiet) std::fputs(reply.c_str(), stderr);
    if (split + 1 < reply.size()) follow_up(reply.substr(split + 1), afterwards);
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gyre: %s\n", error.what());
    return false;
  }
}

}  // namespace gyre::cli
