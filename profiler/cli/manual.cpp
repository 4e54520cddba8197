// Writes the manual page from the tables of commands and settings. The build runs it.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "platform/io/output_file.h"
#include "profiler/cli/command.h"
#include "profiler/collector/settings/settings.h"

namespace gyre::cli {
namespace {

constexpr const char* kIntroduction = R"(.TH GYRE 1 "" "gyre )" GYRE_VERSION R"(" "User Commands"
.nh
.nr HY 0
.ad l
.SH NAME
gyre \- a sampling profiler for unmodified Linux programs
.SH SYNOPSIS
.nf
\fBLD_PRELOAD=libgyre.so\fR \fIPROGRAM\fR
\fBgyre\fR \fICOMMAND\fR [\fIFLAGS\fR] [\fIOPERANDS\fR]
\fBgyre \-\-help\fR | \fB\-\-version\fR
.fi
.SH DESCRIPTION
gyre samples the stacks of every thread of a program, running or waiting, and writes one file for
Firefox Profiler with function names and source lines in it.
The program needs no rebuild, no frame pointers and no privileges.
.SH COMMANDS
)";

constexpr const char* kEnding = R"(.TP
.B DEBUGINFOD_URLS
Servers from which to fetch debug files that are not on this machine. Unset, none is asked.
.TP
.B BROWSER
The browser that \fBgyre view\fR starts.
.SH EXIT STATUS
\fBgyre record\fR ends with the status of the command that it ran.
An error of gyre's own gives status 2.
.SH SEE ALSO
The full manual is in \fIshare/doc/gyre\fR under the prefix where gyre is installed.
)";

// The empty glyph keeps a leading dot from starting a request.
std::string roff(std::string_view text) {
  return "\\&" + absl::StrReplaceAll({text.data(), text.size()}, {{"\\", "\\e"},
                                                                  {"-", "\\-"},
                                                                  {"'", "\\(aq"},
                                                                  {"`", "\\(ga"},
                                                                  {"~", "\\(ti"},
                                                                  {"^", "\\(ha"},
                                                                  {"…", "..."},
                                                                  {"\n", "\n\\&"}});
}

std::string bold(std::string_view text) { return "\\fB" + roff(text) + "\\fR"; }

std::string italic(std::string_view text) { return "\\fI" + roff(text) + "\\fR"; }

std::string entry(const std::string& term, const std::string& text) {
  return fmt::format(".TP\n{}\n{}\n", term, roff(text));
}

std::string option_entry(const Option& option) {
  std::string term =
      (option.letter != 0 ? bold(std::string{'-', option.letter}) + ", " : "") + bold("--" + option.name);
  if (!option.value_name.empty())
    term += " " + italic(option.choices.empty() ? option.value_name : absl::StrJoin(option.choices, "|"));
  return entry(term, option.help);
}

std::string synopsis_of(const Command& command) {
  const Operands& operands = command.operands;
  std::string words = operands.name + (operands.max == 1 || operands.max == 0 ? "" : "...");
  if (command.wraps_program) words = "-- " + words;
  if (operands.min == 0 && operands.max != 0) words = "[" + words + "]";
  return fmt::format("gyre {}{} {}", command.name, command.options.empty() ? "" : " [FLAGS]", words);
}

std::string section_of(const Command& command) {
  std::string section = fmt::format(".SS {}\n{}.\n", roff(synopsis_of(command)), roff(command.summary));
  if (!command.operands.help.empty()) section += entry(italic(command.operands.name), command.operands.help);
  for (const Option& option : command.options) section += option_entry(option);
  if (command.examples.empty()) return section;
  return section + fmt::format(".PP\nExamples:\n.RS 4\n.EX\n{}\n.EE\n.RE\n",
                               roff(absl::StrJoin(command.examples, "\n")));
}

std::string environment_section() {
  std::string section =
      ".SH ENVIRONMENT\nThe library reads these as the program starts. A flag of \\fBgyre record\\fR "
      "overrides its variable.\n";
  for (const collector::Setting& setting : collector::all_settings()) {
    section += entry(
        fmt::format("{}={}  ({})", bold(setting.variable), italic(setting.value_name),
                    bold("--" + std::string(setting.flag))),
        fmt::format("{}: {}. The default is {}.", setting.purpose, setting.accepts, setting.default_value));
  }
  return section;
}

int write_manual(const Arguments& arguments) {
  OutputFile file(arguments.operands.front());
  file.write(kIntroduction);
  for (const Command& command : commands()) {
    if (!command.summary.empty()) file.write(section_of(command));
  }
  file.write(environment_section());
  file.write(kEnding);
  file.commit();
  return 0;
}

const Registration kManual({
    .name = "manual",
    .summary = "",
    .operands = {.name = "FILE", .min = 1, .max = 1},
    .run = write_manual,
});

}  // namespace
}  // namespace gyre::cli
