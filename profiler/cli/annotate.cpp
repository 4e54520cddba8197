#include "profiler/report/views/annotate.h"

#include <algorithm>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/cli/report_options.h"
#include "profiler/formats/read_profiles.h"

namespace gyre::cli {
namespace {

// For each function, whether the user means it. Names come before files, and whole names before parts.
std::vector<bool> functions_named(const model::Profile& profile, const std::string& pattern) {
  const std::function<bool(const model::Function&)> tests[] = {
      [&](const model::Function& function) { return model::is_named_by({function.name}, pattern); },
      [&](const model::Function& function) { return model::is_named_by(function, pattern); },
      [&](const model::Function& function) { return function.name.find(pattern) != std::string::npos; }};
  for (const auto& test : tests) {
    std::vector<bool> named;
    named.reserve(profile.functions.size());
    for (const model::Function& function : profile.functions)
      named.push_back(!function.is_subject() && test(function));
    if (std::ranges::count(named, true) > 0) return named;
  }
  fail("the profile has no function '{}': it may never have been sampled", printable(pattern));
}

bool has_own_function(const model::Profile& profile, const model::OwnRules& rules,
                      const std::vector<bool>& named) {
  model::OwnCode own(profile, rules);
  for (uint32_t stack = 0; stack < profile.stacks.size(); ++stack) {
    if (named[profile.leaf(stack).function] && own.provenance(stack) == model::Provenance::kOwn) return true;
  }
  return false;
}

int run_annotate(const Arguments& arguments) {
  if (format_from(arguments) != "text" || wants_json(arguments))
    fail("gyre annotate writes text, and '{}' names another kind of file",
         printable(*arguments.value("output")));
  report::AnnotateOptions options{.top = top_from(arguments),
                                  .with_instructions = arguments.has("asm"),
                                  .source_directories = arguments.values("source-dir"),
                                  .terminal = terminal_from(arguments)};
  options.context = arguments.integer("context", 0, 1'000'000).value_or(options.context);
  const report::Filter filter = filter_from(arguments);

  model::Profile profile = read_profiles({arguments.operands.front()});
  model::OwnRules rules = own_rules_from(arguments, profile);
  if (arguments.operands.size() > 1) options.functions = functions_named(profile, arguments.operands[1]);
  // A library's function would be folded away.
  rules.folds_libraries = !arguments.has("all") &&
                          (options.functions.empty() || has_own_function(profile, rules, options.functions));
  const report::Folding folding(profile, rules);
  options.folding = &folding;
  const report::Selection selection(profile, filter);
  selection.require_matches();
  options.metric = choose_metric(arguments, selection, report::kCpu);
  write_output(arguments, [&](const Sink& sink) { report::write_annotated(selection, options, sink); });
  return 0;
}

std::vector<Option> annotate_options() {
  std::vector<Option> options = with_report_options(
      {{"asm", 0, "", "Show the instructions too, with the names of the functions that they call"},
       {"source-dir", 0, "DIR", "A copy of the source or build directory; may be repeated"},
       {"context", 'C', "N", "Lines to show around those that were sampled (default: 4)"},
       {"all", 0, "", "List libraries' functions too, and do not count them in the self of their callers"}},
      "cpu");
  std::erase_if(options,
                [](const Option& option) { return option.name == "json" || option.name == "min-percent"; });
  std::ranges::find(options, "top", &Option::name)->help =
      "How many functions to show (default: 5); 0 for all";
  std::ranges::find(options, "own", &Option::name)->help = "The default: the opposite of --all";
  return options;
}

const Registration kAnnotate({
    .name = "annotate",
    .summary = "Show the source of the hottest functions, with time or memory for each line",
    .operands = {"FILE_AND_FUNCTION", "A profile, and perhaps the name of a function or of a source file", 1,
                 2},
    .options = annotate_options(),
    .examples = {"gyre annotate app.json.gz", "gyre annotate app.json.gz parse_header --asm",
                 "gyre annotate app.json.gz --metric live --source-dir ~/src/app"},
    .run = run_annotate,
});

}  // namespace
}  // namespace gyre::cli
