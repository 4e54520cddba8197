// Turns the table of commands into a CLI11 parser, and runs the command that was chosen.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/cli/command.h"

namespace gyre::cli {
namespace {

constexpr int kFailure = 2;

CLI::App* add_subcommand(CLI::App& root, const Command& command) {
  const size_t space = command.name.find(' ');
  if (space == std::string::npos) return root.add_subcommand(command.name, command.summary);
  const std::string group_name = command.name.substr(0, space);
  const auto groups = root.get_subcommands([&](CLI::App* app) { return app->get_name() == group_name; });
  CLI::App* group = groups.empty() ? root.add_subcommand(
                                         group_name, fmt::format("Take and analyse {} snapshots", group_name))
                                   : groups.front();
  return group->require_subcommand(1)->add_subcommand(command.name.substr(space + 1), command.summary);
}

void add_option(CLI::App& app, const Option& option) {
  const std::string names = (option.letter != 0 ? fmt::format("-{},--", option.letter) : "--") + option.name;
  if (option.value_name.empty()) {
    app.add_flag(names)->description(option.help);
    return;
  }
  CLI::Option* added = app.add_option(names)->description(option.help)->type_name(option.value_name);
  added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
}

CLI::App* add_command(CLI::App& root, const Command& command) {
  CLI::App* app = add_subcommand(root, command);
  if (command.summary.empty()) app->group("");
  for (const Option& option : command.options) add_option(*app, option);
  if (const Operands& operands = command.operands; operands.max != 0) {
    app->add_option(operands.name)
        ->description(operands.help)
        ->expected(std::max(operands.min, 1), operands.max)
        ->allow_extra_args(operands.max != 1)
        ->required(operands.min > 0);
  }
  std::string footer;
  for (const std::string& example : command.examples) footer += "\n  " + example;
  if (!footer.empty()) app->footer("Examples:" + footer);
  return app->positionals_at_end(command.wraps_program);
}

Arguments arguments_of(const CLI::App& app, const Command& command) {
  Arguments arguments;
  for (const Option& option : command.options) {
    const CLI::Option* parsed = app.get_option("--" + option.name);
    if (parsed->count() > 0) arguments.options[option.name] = parsed->results();
  }
  if (command.operands.max != 0) arguments.operands = app.get_option(command.operands.name)->results();
  return arguments;
}

void require_command(std::string_view word) {
  std::vector<std::string_view> names;
  for (const Command& command : commands())
    names.push_back(std::string_view(command.name).substr(0, command.name.find(' ')));
  const std::string_view nearest = nearest_word(word, names);
  if (nearest == word) return;
  if (!nearest.empty()) fail("'{}' is not a command; did you mean '{}'?", word, nearest);
  fail("'{0}' is not a command: see `gyre --help`, or profile a program with `gyre record -- {0}`", word);
}

// `gyre help heap summary` is `gyre heap summary --help`.
int print_help(CLI::App& root, const std::vector<std::string>& words) {
  if (!words.empty()) require_command(words.front());
  CLI::App* app = &root;
  std::string before;
  for (const std::string& word : words) {
    const auto named = app->get_subcommands([&](CLI::App* command) { return command->get_name() == word; });
    if (named.empty()) break;
    before += (before.empty() ? "" : " ") + app->get_name();
    app = named.front();
  }
  fmt::print("{}", app->help(before));
  return 0;
}

int run(int argc, char** argv) {
  CLI::App root("A sampling profiler for unmodified Linux programs.", "gyre");
  root.set_version_flag("--version", "gyre " GYRE_VERSION);
  root.require_subcommand(0, 1);
  root.failure_message([](const CLI::App*, const CLI::Error& error) {
    return fmt::format("gyre: {}\nRun with --help for more information.\n", printable(error.what()));
  });
  // Making every parser would take longer than all the rest of a collector's start.
  const bool names_command = argc > 1 && argv[1][0] != '-' && argv[1] != std::string_view("help");
  std::vector<CLI::App*> apps;
  for (const Command& command : commands()) {
    const bool is_needed = !names_command || command.name.substr(0, command.name.find(' ')) == argv[1];
    apps.push_back(is_needed ? add_command(root, command) : nullptr);
  }
  // Last, or the commands would inherit it.
  root.footer("Examples:\n  gyre record -- ./app\n  LD_PRELOAD=libgyre.so ./app");
  if (argc > 1 && argv[1] == std::string_view("help")) return print_help(root, {argv + 2, argv + argc});
  if (names_command) require_command(argv[1]);

  // CLI11 would split a word like "[a,b]" that is meant for another program, so it sees none after "--".
  char** const separator = std::find(argv, argv + argc, std::string_view("--"));
  const bool wrapping = argc > 1 && std::ranges::any_of(commands(), [&](const Command& command) {
                          return command.wraps_program && command.name == argv[1];
                        });
  try {
    root.parse(wrapping ? static_cast<int>(separator - argv) : argc, argv);
  } catch (const CLI::ParseError& error) {
    return root.exit(error) == 0 ? 0 : kFailure;
  }
  for (size_t i = 0; i < apps.size(); ++i) {
    if (apps[i] == nullptr || !apps[i]->parsed()) continue;
    Arguments arguments = arguments_of(*apps[i], commands()[i]);
    if (wrapping && separator != argv + argc) {
      arguments.operands.insert(arguments.operands.end(), separator + (arguments.operands.empty() ? 1 : 0),
                                argv + argc);
    }
    return commands()[i].run(arguments);
  }
  fmt::print(stderr, "{}", root.help());
  return kFailure;
}

}  // namespace
}  // namespace gyre::cli

int main(int argc, char** argv) {
  try {
    return gyre::cli::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("gyre: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gyre: %s\n", gyre::printable(error.what()).c_str());
  }
  return gyre::cli::kFailure;
}
