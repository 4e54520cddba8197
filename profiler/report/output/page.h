#pragma once

#include <string>
#include <vector>

#include "profiler/report/selection/selection.h"

namespace gyre::report {

struct Terminal {
  size_t width = 0;  // 0 for no limit
  bool color = false;
};

// The standard output's: no limit and no colour unless it is a terminal. COLUMNS and NO_COLOR overrule it.
Terminal standard_output_terminal();

enum class Style : uint8_t { kPlain, kBold, kDim, kRed, kGreen };

struct Column {
  enum Kind : uint8_t {
    kNumber,  // aligned to the right
    kText,    // cut at the end if need be
    kPath,    // cut at the start
    kPlace,   // "server.cpp:55": cut at the start too, but no sooner than a name
    kName,    // loses its template arguments, its parameters and its outer scopes before it is cut
  };

  std::string title;
  Kind kind = kNumber;
};

struct Row {
  std::vector<std::string> cells;
  Style style = Style::kPlain;
};

// Text for people. All that goes through it is made harmless for a terminal, and fits its width.
class Page {
 public:
  Page(Terminal terminal, Sink sink) : terminal_(terminal), sink_(std::move(sink)) {}

  const Terminal& terminal() const { return terminal_; }
  void heading(std::string_view text);
  void paragraph(std::string_view text, Style style = Style::kPlain);
  void table(const std::vector<Column>& columns, std::vector<Row> rows);

 private:
  void line(std::string text, Style style);
  std::vector<size_t> column_widths(const std::vector<Column>& columns, const std::vector<Row>& rows) const;

  Terminal terminal_;
  Sink sink_;
  bool blank_ = true;
};

// The heading of a table that may show only some of its rows.
std::string counted_title(std::string_view title, size_t shown, size_t all);

}  // namespace gyre::report
