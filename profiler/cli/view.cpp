#include "profiler/view/view.h"

#include "platform/error.h"
#include "profiler/cli/command.h"
#include "profiler/cli/offline_page.h"

namespace gyre::cli {
namespace {

int view_offline(const Arguments& arguments) {
  for (const std::string option : {"port", "viewer"}) {
    if (arguments.has(option)) fail("--{} does not go with --offline, which starts no server", option);
  }
  const std::string page = write_temporary_page(arguments.operands.front(), arguments.values("source-dir"));
  show_page(page, !arguments.has("no-open"));
  return 0;
}

int run_view(const Arguments& arguments) {
  if (arguments.has("offline")) return view_offline(arguments);
  view::ViewOptions options;
  options.port = static_cast<int>(arguments.integer("port", 0, 65535).value_or(0));
  options.open_browser = !arguments.has("no-open");
  options.viewer = arguments.value("viewer").value_or(options.viewer);
  options.source_directories = arguments.values("source-dir");
  view::view_profile(arguments.operands.front(), options);
  return 0;
}

const Registration kView({
    .name = "view",
    .summary = "Open a profile in Firefox Profiler, with time by source line and instruction",
    .operands = {.name = "FILE", .help = "The profile", .min = 1, .max = 1},
    .options = {{.name = "no-open", .help = "Print the URL and start no browser"},
                {.name = "offline", .help = "Open gyre's own page, which needs no network"},
                {.name = "port",
                 .value_name = "N",
                 .help = "The loopback port to serve on (default: any free one)"},
                {.name = "source-dir",
                 .value_name = "DIR",
                 .help = "A copy of the source or build directory; may be repeated"},
                {.name = "viewer",
                 .value_name = "URL",
                 .help = "Your own copy of Firefox Profiler (default: https://profiler.firefox.com)"}},
    .examples = {"gyre view gyre-4100.json.gz", "gyre view --offline app.json.gz",
                 "gyre view --no-open --port 8123 --source-dir ~/src/app app.json.gz"},
    .run = run_view,
});

}  // namespace
}  // namespace gyre::cli
