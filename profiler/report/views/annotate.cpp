#include "profiler/report/views/annotate.h"

#include <fmt/core.h>

#include <algorithm>

#include "platform/error.h"
#include "platform/text.h"
#include "profiler/model/interner.h"
#include "profiler/report/source/instructions.h"
#include "profiler/report/views/own_tables.h"
#include "profiler/report/views/report.h"

namespace gyre::report {
namespace {

constexpr size_t kUsualFunctions = 5;
constexpr double kLeastShareOfFunction = 0.01;
// A longer function loses its instructions that are far from any with weight.
constexpr size_t kMostWholeInstructions = 200;

using FunctionLines = std::map<uint32_t, SelfAndTotal>;  // line 0 has what is at no known line

std::string with_spaces_for_tabs(std::string_view line) {
  constexpr size_t kTabWidth = 4;
  std::string text;
  for (const char byte : line)
    text.append(byte == '\t' ? kTabWidth - text.size() % kTabWidth : 1, byte == '\t' ? ' ' : byte);
  return text;
}

// Lines count from 1. No profile says where a function ends, so that is read off the indentation.
uint32_t last_line_of_function(const std::vector<std::string_view>& text, uint32_t first,
                               uint32_t last_known) {
  const auto indentation = [&](uint32_t line) { return text[line - 1].find_first_not_of(" \t"); };
  if (first == 0 || first > text.size()) return text.size();
  uint32_t last = last_known;
  for (uint32_t line = last_known + 1; line <= text.size(); ++line) {
    if (indentation(line) == std::string_view::npos) continue;
    const char begins = text[line - 1][indentation(line)];
    if (indentation(line) <= indentation(first) && begins != '#' && begins != '{')
      return begins == '}' ? line : last;
    last = line;
  }
  return last;
}

class Annotator {
 public:
  Annotator(const Selection& selection, const AnnotateOptions& options, const Sink& sink)
      : selection_(selection),
        profile_(selection.profile()),
        options_(options),
        whole_(selection.weigh(options.metric)),
        weights_(options.folding != nullptr ? selection.folded(*options.folding).weigh(options.metric)
                                            : whole_),
        total_(total_value(whole_)),
        scale_(selection.scale(options.metric)),
        files_(sources_of(profile_, options.source_directories)),
        page_(options.terminal, sink) {
    if (options.with_instructions) instructions_.emplace(profile_, weights_, whole_, files_);
  }

  void write() {
    const bool are_named = !options_.functions.empty();
    std::vector<RankedFunction> functions = rank_functions(profile_, whole_, options_.folding, are_named);
    std::erase_if(functions, [&](const RankedFunction& entry) {
      if (are_named) return !options_.functions[index_of(entry)];
      return entry.self == 0 || entry.function->origin().empty() ||
             (!options_.top && entry.self < kLeastShareOfFunction * total_ && &entry != functions.data());
    });
    if (functions.empty() && are_named) fail("that function has no {} here", options_.metric.title);
    page_.heading(title_of(selection_));
    page_.paragraph(describe_total(selection_, options_.metric, total_, total_count(whole_)));
    const size_t shown = std::min(functions.size(), options_.top.value_or(kUsualFunctions));
    for (const RankedFunction& entry : std::span(functions).first(shown)) write_function(entry);
    if (are_named && shown < functions.size())
      page_.heading(fmt::format("{} more: --top 0 shows all", count_text(functions.size() - shown, "match")));
  }

 private:
  uint32_t index_of(const RankedFunction& entry) const { return entry.function - profile_.functions.data(); }

  FunctionLines weigh_lines_of(uint32_t function) const {
    model::Interner<uint32_t> numbers;
    std::vector<uint32_t> place_of_frame;
    place_of_frame.reserve(profile_.frames.size());
    for (const model::Frame& frame : profile_.frames)
      place_of_frame.push_back(frame.function == function ? numbers.intern(frame.line) : kNone);
    const std::vector<SelfAndTotal> sums = weigh_places(profile_, weights_, place_of_frame, numbers.size());
    FunctionLines lines;
    for (uint32_t place = 0; place < numbers.size(); ++place) {
      if (sums[place].total > 0) lines[numbers[place]] = sums[place];
    }
    return lines;
  }

  std::optional<symbols::SourceFile> read_source(const model::Function& function) {
    if (function.file.empty()) {
      page_.paragraph("It has no lines: build it with -g, or install its debug package.", Style::kDim);
      return std::nullopt;
    }
    try {
      symbols::SourceFile file = files_.read(std::string(function.file));
      if (file.path != function.file) page_.paragraph("The source is that of " + file.path, Style::kDim);
      if (file.is_newer)
        page_.paragraph("The file is newer than the profile, so its lines may have moved.", Style::kRed);
      return file;
    } catch (const Error& error) {
      page_.paragraph(fmt::format("No source: {}", error.what()), Style::kDim);
      return std::nullopt;
    }
  }

  std::vector<WeighedInstruction> read_instructions(uint32_t function) try {
    return instructions_ ? instructions_->read(function) : std::vector<WeighedInstruction>();
  } catch (const Error& error) {
    page_.paragraph(fmt::format("No instructions: {}", error.what()), Style::kDim);
    return {};
  }

  void write_function(const RankedFunction& entry) {
    const model::Function& function = *entry.function;
    page_.heading(function.name);
    page_.paragraph(fmt::format("self {} ({}), total {} ({}), in {}", scale_.format(entry.self),
                                format_percent(entry.self, total_), scale_.format(entry.total),
                                format_percent(entry.total, total_),
                                function.file.empty() ? function.library : function.file));
    const std::optional<symbols::SourceFile> source = read_source(function);
    text_ = source ? source->lines() : std::vector<std::string_view>();
    lines_ = weigh_lines_of(index_of(entry));
    most_self_ = entry.self;
    const std::vector<WeighedInstruction> instructions = read_instructions(index_of(entry));
    if (!instructions.empty()) {
      add_instruction_rows(instructions);
    } else if (!function.file.empty()) {
      add_source_rows(function.line);
    }
    if (!rows_.empty())
      page_.table({{"Self"}, {"%"}, {"Total"}, {"%"}, {"Line"}, {"", Column::kText}},
                  std::exchange(rows_, {}));
  }

  void add_row(const SelfAndTotal& weight, std::string number, std::string text) {
    constexpr double kHotShare = 0.1;
    Row& row = rows_.emplace_back();
    for (const double value : {weight.self, weight.total}) {
      row.cells.push_back(value > 0 ? scale_.format(value) : "");
      row.cells.push_back(value > 0 ? format_percent(value, total_) : "");
    }
    row.cells.push_back(std::move(number));
    row.cells.push_back(std::move(text));
    row.style = weight.self > kHotShare * most_self_ ? Style::kRed
                : weight.total > 0                   ? Style::kBold
                                                     : Style::kPlain;
  }

  void add_gap() { rows_.push_back({{"", "", "", "", "", "..."}, Style::kDim}); }

  // A line has its weight only the first time, since the instructions may return to it.
  void add_line(uint32_t line) {
    const auto weight = lines_.extract(line);
    add_row(weight ? weight.mapped() : SelfAndTotal(), line == 0 ? "?" : std::to_string(line),
            line == 0              ? "(at no known line)"
            : line <= text_.size() ? with_spaces_for_tabs(text_[line - 1])
                                   : "");
  }

  void add_source_rows(uint32_t first_line) {
    const uint32_t last_known = std::max(first_line, lines_.rbegin()->first);
    const uint32_t last_line =
        std::min<size_t>(last_line_of_function(text_, first_line, last_known), text_.size());
    std::set<uint32_t> shown;
    if (first_line != 0 && first_line <= text_.size()) shown.insert(first_line);
    for (const auto& [line, weight] : lines_) {
      shown.insert(line);
      if (line == 0) continue;
      const size_t from = std::max<int64_t>(
          {int64_t{line} - static_cast<int64_t>(options_.context), line >= first_line ? first_line : 1, 1});
      for (size_t near = from; near <= std::min<size_t>(line + options_.context, last_line); ++near)
        shown.insert(near);
    }
    for (uint32_t previous = 0; const uint32_t line : shown) {
      if (previous != 0 && !text_.empty() && line == previous + 2) add_line(previous + 1);
      if (previous != 0 && !text_.empty() && line > previous + 2) add_gap();
      add_line(previous = line);
    }
  }

  void add_instruction_rows(const std::vector<WeighedInstruction>& instructions) {
    const size_t reach =
        instructions.size() <= kMostWholeInstructions ? instructions.size() : 2 * options_.context;
    std::vector<size_t> weighted;
    for (size_t i = 0; i < instructions.size(); ++i) {
      if (instructions[i].weight.total > 0) weighted.push_back(i);
    }
    uint32_t line = 0;
    bool is_in_gap = false;
    for (size_t i = 0; i < instructions.size(); ++i) {
      const auto nearest = std::ranges::lower_bound(weighted, i - std::min(i, reach));
      if (nearest == weighted.end() || *nearest > i + reach) {
        if (!std::exchange(is_in_gap, true)) add_gap();
        line = 0;
        continue;
      }
      is_in_gap = false;
      const WeighedInstruction& instruction = instructions[i];
      if (std::exchange(line, instruction.line) != instruction.line && line != 0) add_line(line);
      add_row(instruction.weight, "", fmt::format("      {:x}:  {}", instruction.address, instruction.text));
      if (instruction.weight.total == 0) rows_.back().style = Style::kDim;
    }
  }

  const Selection& selection_;
  const Profile& profile_;
  const AnnotateOptions& options_;
  const std::vector<Weight> whole_, weights_;
  const double total_;
  const Scale scale_;
  const symbols::SourceFinder files_;
  std::optional<InstructionReader> instructions_;
  Page page_;

  // Of the function that is being written.
  std::vector<std::string_view> text_;
  FunctionLines lines_;  // that have no row yet
  double most_self_ = 0;
  std::vector<Row> rows_;
};

}  // namespace

void write_annotated(const Selection& selection, const AnnotateOptions& options, const Sink& sink) {
  Annotator(selection, options, sink).write();
}

}  // namespace gyre::report
