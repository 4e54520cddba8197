// gyre start, stop, status and dump: a word to the collector of a process that has the library.
#include "profiler/control/client.h"

#include "platform/error.h"
#include "platform/io/output_file.h"
#include "platform/text.h"
#include "profiler/cli/command.h"
#include "profiler/cli/report_options.h"

namespace gyre::cli {
namespace {

Message ask(const Arguments& arguments, const std::string& request) {
  return control::ask_collector(parse_pid(arguments.operands[0]), request);
}

Operands one_process() { return {"PID", "Any process of the recording", 1, 1}; }

int start(const Arguments& arguments) {
  fmt::print(stderr, "gyre: {}\n", printable(ask(arguments, "start").bytes));
  return 0;
}

int stop(const Arguments& arguments) {
  const std::string path = ask(arguments, "stop").bytes;
  fmt::print(stderr, "gyre: {}\n", path.empty() ? "it was stopped already" : "wrote " + printable(path));
  return 0;
}

int status(const Arguments& arguments) {
  fmt::print("{}", ask(arguments, arguments.has("json") ? "status json" : "status").bytes);
  if (std::fflush(stdout) != 0) fail_errno("cannot write the standard output");
  return 0;
}

// The file is created here, so that it is this user's and its name is read from this directory.
int dump(const Arguments& arguments) {
  const std::string path = arguments.value("output").value_or(
      fmt::format("gyre-{}-dump.json.gz", parse_pid(arguments.operands[0])));
  warn_if_named_as_report(path);
  write_elsewhere(path, [&](int file) {
    control::ask_collector(parse_pid(arguments.operands[0]), "dump " + path, file);
  });
  fmt::print(stderr, "gyre: wrote {}\n", printable(path));
  return 0;
}

const Registration kStart({
    .name = "start",
    .summary = "Start recording a process that has libgyre.so",
    .operands = one_process(),
    .examples = {"GYRE_START=manual LD_PRELOAD=libgyre.so ./server & gyre start $!"},
    .run = start,
});

const Registration kStop({
    .name = "stop",
    .summary = "Stop recording and write the file, while the program runs on",
    .operands = one_process(),
    .examples = {"gyre stop 4100"},
    .run = stop,
});

const Registration kStatus({
    .name = "status",
    .summary = "Say whether a process is being recorded, and how",
    .operands = one_process(),
    .options = {{"json", 0, "", "Print it as JSON"}},
    .examples = {"gyre status 4100 --json"},
    .run = status,
});

const Registration kDump({
    .name = "dump",
    .summary = "Write the recent history to a file, and go on recording",
    .operands = one_process(),
    .options = {{"output", 'o', "FILE",
                 "The file to write, or - for the standard output (default gyre-PID-dump.json.gz)"}},
    .examples = {"gyre dump 4100 -o slow.json.gz"},
    .run = dump,
});

}  // namespace
}  // namespace gyre::cli
