#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gyre::cli {

struct Option {
  std::string name;  // the long form, without its dashes
  char letter = 0;
  std::string value_name = {};  // empty for a flag that takes no value
  std::string help = {};
  std::vector<std::string> choices = {};  // if any, the only values accepted
};

struct Operands {
  static constexpr int kMany = -1;

  std::string name = {};
  std::string help = {};
  int min = 0;
  int max = 0;
};

// What the user typed, with options under their long names.
struct Arguments {
  std::map<std::string, std::vector<std::string>> options;
  std::vector<std::string> operands;

  bool has(const std::string& name) const { return options.contains(name); }
  // The last value given.
  std::optional<std::string> value(const std::string& name) const;
  std::vector<std::string> values(const std::string& name) const;
  // The operands, as files to read. Throws an Error if more than one is "-", the standard input.
  const std::vector<std::string>& input_files() const;
  // These throw an Error that names the option if its value is not a number in the range.
  std::optional<int64_t> integer(const std::string& name, int64_t min, int64_t max) const;
  std::optional<double> number(const std::string& name, double min, double max) const;
};

// A subcommand as data, from which its parser, help, manual entry and completion are all made.
struct Command {
  std::string name;     // "report", or "heap summary" inside a group
  std::string summary;  // empty for a command that is not meant to be typed
  Operands operands = {};
  std::vector<Option> options = {};
  std::vector<std::string> examples = {};
  // Returns the exit status. An Error that it throws is printed, and gives status 2.
  std::function<int(const Arguments&)> run;
  // Everything from the first operand on belongs to another program.
  bool wraps_program = false;
};

// Each subcommand's file adds it with a constant: `const Registration kReport({.name = "report", ...});`
struct Registration {
  explicit Registration(Command command);
};

// Sorted by name.
const std::vector<Command>& commands();

// Throws an Error unless `text` is a process id.
int parse_pid(const std::string& text);

}  // namespace gyre::cli
