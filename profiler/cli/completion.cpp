// Writes completion for bash and zsh from the table of commands. The build runs it.
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "platform/error.h"
#include "platform/io/output_file.h"
#include "profiler/cli/command.h"
#include "profiler/collector/settings/settings.h"

namespace gyre::cli {
namespace {

// How each shell completes a value, by the name that the help gives it.
struct ValueKind {
  std::string_view name;
  const char* bash;
  const char* zsh;
};

constexpr ValueKind kFiles = {"FILE", "files", "_files"};
constexpr ValueKind kAnything = {"", "anything", " "};
constexpr ValueKind kValueKinds[] = {kFiles,
                                     {"DIR", "directories", "_files -/"},
                                     {"DIRECTORY", "directories", "_files -/"},
                                     {"PID", "processes", "_pids"}};

ValueKind kind_of(const std::string& name, const ValueKind& otherwise) {
  const auto* found = std::ranges::find(kValueKinds, name, &ValueKind::name);
  return found == std::end(kValueKinds) ? otherwise : *found;
}

// For a setting, the words of its description that its own parser accepts, unless it accepts any word.
std::vector<std::string> choices_of(const Option& option) {
  std::vector<std::string> choices = option.choices;
  for (const collector::Setting& setting : collector::all_settings()) {
    collector::Settings scratch;
    if (setting.flag != option.name || setting.value_name != option.value_name ||
        option.value_name == kFiles.name || setting.parse("or", scratch))
      continue;
    choices = absl::StrSplit(fmt::format("{} {}", setting.default_value, setting.accepts),
                             absl::ByAnyChar(" ,()"), absl::SkipEmpty());
    std::erase_if(choices, [&](const std::string& word) { return !setting.parse(word, scratch); });
    std::ranges::sort(choices);
    choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  }
  return choices;
}

std::vector<std::string> spellings_of(const Option& option) {
  if (option.letter == 0) return {"--" + option.name};
  return {"--" + option.name, {'-', option.letter}};
}

std::string in_quotes(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

// For "" and for each group, the words that may follow it, with their summaries.
using Menus = std::map<std::string, std::map<std::string, std::string>>;

Menus menus() {
  Menus all;
  for (const Command& command : commands()) {
    if (command.summary.empty()) continue;
    const size_t space = command.name.find(' ');
    const std::string group = space == std::string::npos ? "" : command.name.substr(0, space);
    all[group][command.name.substr(space + 1)] = command.summary;
    if (!group.empty()) all[""][group] = "The " + group + " commands";
  }
  return all;
}

constexpr const char* kBashScript = R"(# Completion of gyre for bash-completion.

# Sets what may follow the subcommand $1: its `subcommands`, `flags`, the `values` of those, and `operands`.
_gyre_describe() {
  subcommands='' flags='--help' values=() operands=anything
  case $1 in
@CASES@  esac
}

_gyre() {
  local cur prev words cword split subcommands flags operands command='' ended='' i
  local -A values
  _init_completion -s -n : || return
  _gyre_describe ''
  for ((i = 1; i < cword; i++)); do
    if [[ $subcommands ]]; then
      command+=${command:+ }${words[i]}
      _gyre_describe "$command"
    elif [[ ! $ended && ${words[i]} == -* ]]; then
      [[ ${words[i]} == -- ]] && ended=yes
      [[ ${values[${words[i]}]-} ]] && ((i++))
    elif [[ $operands == program ]]; then
      break
    fi
  done

  local wanted=$operands
  if ((i < cword)); then
    wanted=program
  elif [[ ! $ended && $prev == -* && ${values[$prev]-} ]]; then
    wanted=${values[$prev]}
  elif [[ ! $ended && $cur == -* ]]; then
    wanted="words $flags"
  elif [[ $subcommands ]]; then
    wanted="words $subcommands"
  fi
  case $wanted in
    files) _filedir ;;
    directories) _filedir -d ;;
    processes) _pids ;;
    words*)
      mapfile -t COMPREPLY < <(compgen -W "${wanted#words}" -- "$cur")
      __ltrim_colon_completions "$cur"
      ;;
    program)
      # Bash has its own list of words, which it splits at "=" and ":" too.
      local before=${words[*]:0:i} seen=''
      for ((i = 0; i < COMP_CWORD; i++)); do
        [[ ${seen// /} == "${before// /}" ]] && break
        seen+=${COMP_WORDS[i]}
      done
      _command_offset "$i"
      ;;
  esac
}

complete -F _gyre gyre
)";

std::string bash_case(const Command& command) {
  std::string flags;
  std::string values;
  for (const Option& option : command.options) {
    flags += " --" + option.name;
    if (option.value_name.empty()) continue;
    const std::string choices = absl::StrJoin(choices_of(option), " ");
    const std::string kind =
        choices.empty() ? kind_of(option.value_name, kAnything).bash : "words " + choices;
    for (const std::string& spelling : spellings_of(option))
      values += fmt::format(" [{}]={}", spelling, in_quotes(kind));
  }
  const char* operands =
      command.wraps_program
          ? "program"
          : kind_of(command.operands.name, command.operands.max == 0 ? kAnything : kFiles).bash;
  return fmt::format("    {})\n      flags+={}\n      values=({} )\n      operands={}\n      ;;\n",
                     in_quotes(command.name), in_quotes(flags), values, operands);
}

std::string bash_script() {
  std::string cases;
  for (const auto& [group, entries] : menus()) {
    std::string names;
    for (const auto& [name, summary] : entries) names += " " + name;
    cases += fmt::format("    {}) subcommands={}{} ;;\n", in_quotes(group), in_quotes(names),
                         group.empty() ? " flags+=' --version'" : "");
  }
  for (const Command& command : commands()) {
    if (!command.summary.empty()) cases += bash_case(command);
  }
  return absl::StrReplaceAll(kBashScript, {{"@CASES@", cases}});
}

std::string zsh_function(const std::string& command) {
  return command.empty() ? "_gyre" : "_gyre_" + absl::StrReplaceAll(command, {{" ", "_"}});
}

std::string zsh_menu(const std::string& group, const std::map<std::string, std::string>& entries) {
  std::string list;
  for (const auto& [name, summary] : entries)
    list += "    " + in_quotes(fmt::format("{}:{}", name, summary)) + "\n";
  return fmt::format(R"({0}() {{
  local curcontext=$curcontext state state_descr line
  local -A opt_args
  local -a entries=(
{1}  )
  _arguments -C -A '-*' '--help[Show help]' {2}'1: :->command' '*:: :->arguments' && return
  case $state in
    command) _describe command entries ;;
    arguments) (( $+functions[{0}_$words[1]] )) && {0}_$words[1] ;;
  esac
}}

)",
                     zsh_function(group), list, group.empty() ? "'--version[Show the version]' " : "");
}

std::string zsh_command(const Command& command) {
  std::vector<std::string> specs = {in_quotes("--help[Show help]")};
  for (const Option& option : command.options) {
    const std::string help = absl::StrReplaceAll(option.help, {{"[", "\\["}, {"]", "\\]"}, {"\n", " "}});
    const std::string choices = absl::StrReplaceAll(absl::StrJoin(choices_of(option), " "), {{":", "\\:"}});
    const std::string action =
        choices.empty() ? kind_of(option.value_name, kAnything).zsh : "(" + choices + ")";
    for (const std::string& spelling : spellings_of(option)) {
      specs.push_back(
          in_quotes(option.value_name.empty()
                        ? fmt::format("{}[{}]", spelling, help)
                        : fmt::format("*{}{}[{}]:{}:{}", spelling, spelling.size() == 2 ? "+" : "=", help,
                                      absl::StrReplaceAll(option.value_name, {{":", "\\:"}}), action)));
    }
  }
  if (command.wraps_program) {
    specs.push_back(in_quotes("(-)1:command:_command_names -e"));
    specs.push_back(in_quotes("*::arguments:_normal"));
  } else if (command.operands.max != 0) {
    specs.push_back(
        in_quotes(fmt::format("{}:{}:{}", command.operands.max == 1 ? "1" : "*", command.operands.name,
                              kind_of(command.operands.name, kFiles).zsh)));
  }
  return fmt::format("{}() {{\n  _arguments -S \\\n    {}\n}}\n\n", zsh_function(command.name),
                     absl::StrJoin(specs, " \\\n    "));
}

std::string zsh_script() {
  std::string script = "#compdef gyre\n\n";
  for (const Command& command : commands()) {
    if (!command.summary.empty()) script += zsh_command(command);
  }
  for (const auto& [group, entries] : menus()) script += zsh_menu(group, entries);
  return script + "_gyre \"$@\"\n";
}

int write_completion(const Arguments& arguments) {
  const std::string& shell = arguments.operands[0];
  if (shell != "bash" && shell != "zsh") fail("there is completion for bash and zsh only");
  OutputFile file(arguments.operands[1]);
  file.write(shell == "bash" ? bash_script() : zsh_script());
  file.commit();
  return 0;
}

const Registration kCompletion({
    .name = "completion",
    .summary = "",
    .operands = {.name = "SHELL_AND_FILE", .min = 2, .max = 2},
    .run = write_completion,
});

}  // namespace
}  // namespace gyre::cli
