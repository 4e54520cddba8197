#include "profiler/view/view.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <malloc.h>

#include <csignal>

#include "platform/error.h"
#include "platform/io/input_file.h"
#include "platform/text.h"
#include "profiler/view/browser.h"
#include "profiler/view/http_server.h"

namespace gyre::view {
namespace {

// Those that end the session.
sigset_t end_signals() {
  sigset_t signals{};
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (signal != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&signals, signal);  // nohup
  }
  return signals;
}

// As a browser writes it: in lower case, and without the scheme's own port.
std::string origin_of(const std::string& url) {
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    fail("--viewer takes an http or https URL, not '{}'", printable(url));
  }
  const std::string origin = absl::AsciiStrToLower(url.substr(0, url.find('/', url.find("//") + 2)));
  return std::string(absl::StripSuffix(origin, url.starts_with("https") ? ":443" : ":80"));
}

// Enough for the server's own URLs.
std::string escaped(const std::string& url) { return absl::StrReplaceAll(url, {{":", "%3A"}, {"/", "%2F"}}); }

}  // namespace

void view_profile(const std::string& path, const ViewOptions& options) {
  const std::string origin = origin_of(options.viewer);
  const AddressForm profile = read_address_form(path);
  malloc_trim(0);  // the parsed form was several times the size of what is kept
  SymbolServer symbols(profile, options.source_directories);
  // The server's threads inherit this mask.
  const sigset_t ending = end_signals();
  sigset_t usual;
  pthread_sigmask(SIG_BLOCK, &ending, &usual);
  const auto unblock = [&] { pthread_sigmask(SIG_SETMASK, &usual, nullptr); };
  const absl::Cleanup after_error = unblock;
  serve(profile.json, symbols, origin, options.port, [&](int port, const std::string& served) {
    const std::string url = fmt::format("{}{}from-url/{}?symbolServer={}", options.viewer,
                                        options.viewer.ends_with('/') ? "" : "/",
                                        escaped(served + kProfilePath), escaped(served));
    fmt::print("Serving {} until Ctrl-C. The viewer is at\n  {}\n", printable(input_name(path)), url);
    // Over ssh, a display or a $BROWSER does not show that there is a browser which can reach this port.
    if (!options.open_browser || !open_in_browser(url) || is_over_ssh()) {
      fmt::print("If your browser is on another machine, first run this there:\n  {}\n",
                 tunnel_command(port));
    }
    std::fflush(stdout);
    int signal = 0;
    sigwait(&ending, &signal);
    unblock();  // a second signal has its usual effect
  });
}

}  // namespace gyre::view
