#include "profiler/cli/command.h"

#include <algorithm>

#include "platform/error.h"
#include "platform/number.h"
#include "platform/text.h"

namespace gyre::cli {
namespace {

std::vector<Command>& registry() {
  static std::vector<Command> all;
  return all;
}

template <class Number>
std::optional<Number> option_in_range(const Arguments& arguments, const std::string& name, Number min,
                                      Number max) {
  const auto text = arguments.value(name);
  if (!text) return std::nullopt;
  const auto number = parse_number<Number>(*text);
  if (!(number >= min && number <= max))
    fail("--{} takes a number from {} to {}, not '{}'", name, min, max, printable(*text));
  return number;
}

}  // namespace

std::optional<std::string> Arguments::value(const std::string& name) const {
  const auto all = values(name);
  return all.empty() ? std::nullopt : std::optional(all.back());
}

std::vector<std::string> Arguments::values(const std::string& name) const {
  return has(name) ? options.at(name) : std::vector<std::string>();
}

const std::vector<std::string>& Arguments::input_files() const {
  if (std::ranges::count(operands, "-") > 1) fail("only one file can be -, the standard input");
  return operands;
}

std::optional<int64_t> Arguments::integer(const std::string& name, int64_t min, int64_t max) const {
  return option_in_range(*this, name, min, max);
}

std::optional<double> Arguments::number(const std::string& name, double min, double max) const {
  return option_in_range(*this, name, min, max);
}

Registration::Registration(Command command) {
  const auto place = std::ranges::upper_bound(registry(), command.name, {}, &Command::name);
  registry().insert(place, std::move(command));
}

const std::vector<Command>& commands() { return registry(); }

int parse_pid(const std::string& text) {
  const int pid = parse_number<int>(text).value_or(0);
  if (pid <= 0) fail("'{}' is not a process id", printable(text));
  return pid;
}

}  // namespace gyre::cli
