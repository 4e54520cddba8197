#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "platform/text.h"
#include "profiler/model/losses.h"
#include "profiler/report/output/json_output.h"
#include "profiler/report/views/own_tables.h"
#include "profiler/report/views/report.h"
#include "profiler/report/views/summary.h"

namespace gyre::report {
namespace {

constexpr size_t kFunctionRows = 20;
constexpr size_t kOwnRows = 8;
constexpr size_t kOwnWaitRows = 5;
constexpr size_t kOtherRows = 10;
constexpr size_t kIdleRows = 5;
constexpr size_t kMemoryStacks = 6;
constexpr size_t kMemoryStacksInJson = 1000;

template <class Item>
std::span<const Item> first(const std::vector<Item>& items, size_t count) {
  return std::span(items).first(std::min(count, items.size()));
}

class TextSummary {
 public:
  TextSummary(const Selection& selection, const Summary& summary, const ReportOptions& options,
              const Sink& sink)
      : selection_(selection),
        summary_(summary),
        options_(options),
        scale_(selection.scale(options.metric)),
        page_(options.terminal, sink) {}

  void write() {
    page_.heading(title_of(selection_));
    page_.paragraph(describe_total(selection_, options_.metric, summary_.total, summary_.count));
    write_own_code();
    write_locks(page_, summary_.locks, options_.top);
    write_lines();
    if (options_.own == nullptr || options_.folding != options_.own) write_functions();
    if (summary_.threads.size() > 1) write_threads();
    write_process_tables(page_, summary_.processes, options_.top.value_or(kOtherRows));
    write_waits("Waits", false, kOtherRows);
    write_waits("Idle: waits for work", true, kIdleRows);
    write_markers();
    if (selection_.has_allocations()) write_memory();
    write_losses();
  }

 private:
  template <class Item, class ToRow>
  void section(std::string_view title, const std::vector<Column>& columns, const std::vector<Item>& items,
               size_t usual, ToRow to_row, size_t left_out = 0) {
    std::vector<Row> rows;
    for (const Item& item : first(items, options_.top.value_or(usual))) rows.push_back(to_row(item));
    if (rows.empty()) return;
    page_.heading(counted_title(title, rows.size(), items.size() + left_out));
    page_.table(columns, std::move(rows));
  }

  std::string share(double value) const { return format_percent(value, summary_.total); }

  // With the heading, they fit a screen of 24 lines.
  void write_own_code() {
    if (options_.own == nullptr) return;
    write_own_functions(page_, selection_, *options_.own, options_.metric, options_.by_total,
                        options_.top.value_or(options_.folding == options_.own ? kFunctionRows : kOwnRows));
    if (!options_.metric.is_memory())
      write_own_waits(page_, selection_, *options_.own, options_.top.value_or(kOwnWaitRows));
  }

  void write_functions() {
    section("All functions, libraries included",
            {{"Self"}, {"%"}, {"Total"}, {"%"}, {"Function", Column::kName}, {"In", Column::kPath}},
            summary_.functions, kFunctionRows, [&](const FunctionSummary& entry) {
              return Row{{scale_.format(entry.self), share(entry.self), scale_.format(entry.total),
                          share(entry.total), std::string(entry.function->name),
                          std::string(entry.function->origin())}};
            });
  }

  void write_lines() {
    section("Hottest lines", {{"Self"}, {"%"}, {"Line", Column::kPath}, {"Function", Column::kName}},
            summary_.lines, kOtherRows, [&](const LineSummary& entry) {
              return Row{{scale_.format(entry.self), share(entry.self),
                          fmt::format("{}:{}", entry.function->file, entry.line),
                          std::string(entry.function->name)}};
            });
  }

  void write_threads() {
    section("Threads",
            {{"Total"}, {"%"}, {"Thread", Column::kText}, {"Tid"}, {"Process", Column::kText}, {"Pid"}},
            summary_.threads, kOtherRows, [&](const ThreadSummary& entry) {
              const model::Thread& thread = *entry.thread;
              return Row{{scale_.format(entry.value), share(entry.value), thread.name, thread.tid,
                          entry.process->name, entry.process->pid}};
            });
  }

  void write_waits(std::string_view title, bool idle, size_t rows) {
    std::vector<WaitSummary> waits = summary_.waits;
    std::erase_if(waits, [&](const WaitSummary& entry) { return entry.is_idle != idle; });
    section(
        title,
        {{"Time"},
         {"Kind", Column::kText},
         {"Thread", Column::kText},
         {"Called from", Column::kName},
         {"In", Column::kName},
         {"For", Column::kText}},
        waits, rows, [](const WaitSummary& entry) {
          return Row{{format_time(entry.milliseconds), std::string(entry.kind), std::string(entry.thread),
                      std::string(entry.caller), std::string(entry.function), std::string(entry.subject)}};
        });
  }

  void write_markers() {
    const auto& [markers, name_count] = summary_.markers;
    section(
        "Markers", {{"Count"}, {"Total"}, {"Median"}, {"p99"}, {"Max"}, {"Name", Column::kText}}, markers,
        kOtherRows,
        [](const MarkerSummary& entry) {
          Row row{{std::to_string(entry.count)}};
          for (const double time : {entry.total, entry.median, entry.p99, entry.max})
            row.cells.push_back(entry.spans > 0 ? format_time(time) : "-");
          row.cells.emplace_back(entry.name);
          if (entry.unfinished > 0) row.cells.back() += fmt::format(" ({} unfinished)", entry.unfinished);
          return row;
        },
        name_count - markers.size());
    write_span_parts(page_, markers);
    write_slowest_spans(page_, markers, selection_.filter().slowest);
  }

  void write_memory() {
    std::vector<Row> rows;
    const auto add = [&](const MemoryUse& use, const std::vector<std::string_view>& functions, Style style) {
      Row row{{}, style};
      for (const Blocks& blocks : use)
        row.cells.insert(row.cells.end(), {format_bytes(blocks.bytes), format_count(blocks.count)});
      add_stack_rows(rows, std::move(row), functions);
    };
    add(summary_.memory, {"all"}, Style::kBold);
    for (const MemoryStack& stack : summary_.memory_stacks) {
      std::vector<std::string_view> lines = stack.functions;
      const std::string place = "at " + stack.line;
      if (!stack.line.empty()) lines.insert(lines.begin() + 1, place);
      add(stack.use, lines, Style::kPlain);
    }
    page_.heading("Memory: bytes and blocks allocated, live at the end, and live at the peak");
    page_.table({{"Allocated"}, {"#"}, {"At end"}, {"#"}, {"At peak"}, {"#"}, {"Stack", Column::kName}},
                std::move(rows));
  }

  void write_losses() {
    std::vector<std::string> lines = describe_gaps(summary_.processes);
    for (const auto& [cause, count] : summary_.losses) {
      if (count > 0) lines.push_back(model::describe_in_report(cause, count));
    }
    if (!summary_.losses.empty()) page_.heading(lines.empty() ? "Losses: none" : "Losses");
    for (const std::string& line : lines) page_.paragraph(line);
    if (!summary_.notes.empty()) page_.heading("Notes");
    for (const std::string& note : summary_.notes) page_.paragraph(note);
  }

  const Selection& selection_;
  const Summary& summary_;
  const ReportOptions& options_;
  Scale scale_;
  Page page_;
};

void write_memory_use(JsonOutput& json, const MemoryUse& use) {
  for (size_t i = 0; i < use.size(); ++i) {
    json.object(kMemoryMetrics[i].name, [&] {
      json.number("bytes", use[i].bytes);
      json.number("blocks", use[i].count);
    });
  }
}

void write_json_tables(JsonOutput& json, const Summary& summary, size_t top) {
  json.objects("functions", first(summary.functions, top), [&](const FunctionSummary& entry) {
    json.function(*entry.function);
    json.number("self", entry.self);
    json.number("total", entry.total);
  });
  json.objects("lines", first(summary.lines, top), [&](const LineSummary& entry) {
    json.function(*entry.function);
    json.number("line", entry.line);
    json.number("self", entry.self);
  });
  json.objects("threads", first(summary.threads, top), [&](const ThreadSummary& entry) {
    json.text("name", entry.thread->name);
    json.text("tid", entry.thread->tid);
    json.text("process", entry.process->name);
    json.text("pid", entry.process->pid);
    json.number("total", entry.value);
  });
  write_process_tables(json, summary.processes, top);
  json.objects("waits", first(summary.waits, top), [&](const WaitSummary& entry) {
    json.text("thread", entry.thread);
    json.text("kind", entry.kind);
    json.text("function", entry.function);
    json.text("caller", entry.caller);
    json.text("for", entry.subject);
    json.boolean("idle", entry.is_idle);
    json.number("ms", entry.milliseconds);
  });
  json.objects("markers", summary.markers.first,
               [&](const MarkerSummary& entry) { write_marker(json, entry); });
}

void write_json(const Selection& selection, const Summary& summary, const ReportOptions& options,
                const Sink& sink) {
  JsonOutput json(sink);
  json.totals(selection, options.metric, summary.total, summary.count);
  write_json_tables(json, summary, options.top.value_or(SIZE_MAX));
  write_locks(json, selection.profile(), summary.locks, options.top.value_or(SIZE_MAX));
  if (selection.has_allocations()) {
    json.object("memory", [&] {
      write_memory_use(json, summary.memory);
      json.objects("stacks", summary.memory_stacks, [&](const MemoryStack& stack) {
        write_memory_use(json, stack.use);
        json.texts("stack", stack.functions);
      });
    });
  }
  json.object("losses", [&] {
    for (const auto& [cause, count] : summary.losses) json.number(cause, count);
  });
  json.texts("notes", {summary.notes.begin(), summary.notes.end()});
  json.finish();
}

}  // namespace

void write_summary(const Selection& selection, const ReportOptions& options, const Sink& sink) {
  const size_t stacks = options.top.value_or(options.json ? kMemoryStacksInJson : kMemoryStacks);
  const Summary summary =
      summarize(selection, {.metric = options.metric,
                            .by_total = options.by_total,
                            .memory_stacks = stacks,
                            .marker_names = options.top.value_or(options.json ? SIZE_MAX : kOtherRows),
                            .whole_lock_stacks = options.json,
                            .rules = options.rules,
                            .of_functions = options.folding,
                            .of_details = options.json ? options.folding : options.own,
                            .memory_by_line = !options.json});
  if (options.json) {
    write_json(selection, summary, options, sink);
  } else {
    TextSummary(selection, summary, options, sink).write();
  }
}

}  // namespace gyre::report
