#include "profiler/report/output/page.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "platform/text.h"

namespace gyre::report {
namespace {

constexpr std::string_view kGap = "  ";
constexpr std::string_view kEllipsis = "…";
constexpr size_t kNarrowestText = 6;

bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

// In columns. fmt knows which characters are wide, and tells by how much it pads.
size_t width_of(std::string_view text) {
  const size_t field = 2 * text.size() + 1;
  return field - (fmt::formatted_size("{:{}}", text, field) - text.size());
}

// The longest start or end of `text` that fits.
std::string_view fitting(std::string_view text, size_t width, bool keep_end = false) {
  const auto part = [&](size_t size) {
    return keep_end ? text.substr(text.size() - size) : text.substr(0, size);
  };
  size_t size = 0;
  for (size_t next = 1; next <= text.size(); ++next) {
    const size_t edge = keep_end ? text.size() - next : next;
    if (edge < text.size() && continues_character(text[edge])) continue;
    if (width_of(part(next)) > width) break;
    size = next;
  }
  return part(size);
}

// "map<int, set<int>>::at" gives "map<…>::at". A name whose brackets do not pair up stays as it is.
std::string without_contents(const std::string& name, char open, char close) {
  std::string shorter;
  int depth = 0;
  for (const char byte : name) {
    if (byte == close && depth > 0) --depth;
    if (depth == 0) shorter += byte;
    if (depth > 0 && shorter.back() == open) shorter += kEllipsis;
    if (byte == open) ++depth;
  }
  return depth == 0 ? shorter : name;
}

// "shop::Catalog::price" gives "…Catalog::price", or else "…price", after the indentation. Go's packages end
// in a slash. The name stays as it is if that is not enough.
std::string without_outer_scopes(const std::string& name, size_t width) {
  constexpr size_t kLongestCharacter = 4;
  const size_t indentation = std::min(name.find_first_not_of(' '), name.size());
  const size_t earliest = name.size() - std::min(name.size(), kLongestCharacter * width);
  for (size_t start = std::max(earliest, indentation + 2); start < name.size(); ++start) {
    if (name.compare(start - 2, 2, "::") != 0 && name[start - 1] != '/') continue;
    std::string shorter = fmt::format("{}{}{}", name.substr(0, indentation), kEllipsis, name.substr(start));
    if (width_of(shorter) <= width) return shorter;
  }
  return name;
}

std::string shortened(std::string text, size_t width, Column::Kind kind) {
  if (kind == Column::kName && width_of(text) > width) text = without_contents(text, '<', '>');
  if (kind == Column::kName && width_of(text) > width) text = without_contents(text, '(', ')');
  if (kind == Column::kName && width_of(text) > width) text = without_outer_scopes(text, width);
  if (width_of(text) <= width) return text;
  if (kind == Column::kPath || kind == Column::kPlace)
    return fmt::format("{}{}", kEllipsis, fitting(text, width - 1, true));
  return fmt::format("{}{}", fitting(text, width - 1), kEllipsis);
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

Terminal standard_output_terminal() {
  Terminal terminal;
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
    terminal = {size.ws_col, environment("NO_COLOR").empty() && environment("TERM") != "dumb"};
  }
  if (const long columns = std::strtol(std::string(environment("COLUMNS")).c_str(), nullptr, 10); columns > 0)
    terminal.width = columns;
  return terminal;
}

void Page::line(std::string text, Style style) {
  static constexpr std::string_view kCodes[] = {"", "1", "2", "31", "32"};
  text.erase(text.find_last_not_of(' ') + 1);
  if (terminal_.width != 0) text = shortened(std::move(text), terminal_.width, Column::kText);
  const bool styled = terminal_.color && style != Style::kPlain;
  sink_(styled ? fmt::format("\x1b[{}m{}\x1b[0m\n", kCodes[static_cast<size_t>(style)], text) : text + "\n");
  blank_ = false;
}

void Page::heading(std::string_view text) {
  if (!blank_) sink_("\n");
  paragraph(text, Style::kBold);
}

void Page::paragraph(std::string_view text, Style style) {
  const std::string harmless = printable(text);
  std::string_view rest = harmless;
  while (!rest.empty()) {
    std::string_view part = terminal_.width == 0 ? rest : fitting(rest, std::max<size_t>(terminal_.width, 2));
    const size_t space = part.rfind(' ');
    if (part.size() < rest.size() && space != std::string_view::npos) part = part.substr(0, space + 1);
    line(std::string(part), style);
    rest.remove_prefix(part.size());
  }
}

// Room is taken from the widest column of text, and a name or a place counts as half as wide as it is.
std::vector<size_t> Page::column_widths(const std::vector<Column>& columns,
                                        const std::vector<Row>& rows) const {
  std::vector<size_t> widths(columns.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.cells.size(); ++i) widths[i] = std::max(widths[i], width_of(row.cells[i]));
  }
  if (terminal_.width == 0) return widths;
  for (size_t& width : widths) width = std::min(width, terminal_.width);
  const auto spare = [&](size_t i) -> size_t {
    if (columns[i].kind == Column::kNumber || widths[i] <= kNarrowestText) return 0;
    return columns[i].kind >= Column::kPlace ? widths[i] : 2 * widths[i];
  };
  for (size_t used = std::reduce(widths.begin(), widths.end(), kGap.size() * (columns.size() - 1));
       used > terminal_.width; --used) {
    size_t widest = 0;
    for (size_t i = 0; i < columns.size(); ++i) widest = spare(i) > spare(widest) ? i : widest;
    if (spare(widest) == 0) break;
    --widths[widest];
  }
  return widths;
}

void Page::table(const std::vector<Column>& columns, std::vector<Row> rows) {
  Row titles{{}, Style::kDim};
  for (const Column& column : columns) titles.cells.push_back(column.title);
  rows.insert(rows.begin(), std::move(titles));
  for (Row& row : rows) {
    for (std::string& cell : row.cells) cell = printable(cell);
  }
  const std::vector<size_t> widths = column_widths(columns, rows);
  for (const Row& row : rows) {
    std::string text;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      // With no limit, one huge name is not to push the next column out on every line.
      constexpr size_t kWidestPadding = 100;
      const std::string cell = shortened(row.cells[i], widths[i], columns[i].kind);
      const size_t field = terminal_.width == 0 ? std::min(widths[i], kWidestPadding) : widths[i];
      text += columns[i].kind == Column::kNumber ? fmt::format("{:>{}}", cell, field)
                                                 : fmt::format("{:<{}}", cell, field);
      text += kGap;
    }
    line(std::move(text), row.style);
  }
}

std::string counted_title(std::string_view title, size_t shown, size_t all) {
  return shown < all ? fmt::format("{} ({} of {})", title, shown, all) : std::string(title);
}

}  // namespace gyre::report
