#pragma once

#include <memory>

#include "profiler/report/selection.h"

namespace gyre::report {

// Writes one JSON object to a sink, in plain ASCII. Inside a list, the key is left out.
class JsonOutput {
 public:
  explicit JsonOutput(Sink sink);
  ~JsonOutput();

  void text(std::string_view key, std::string_view value);
  void number(std::string_view key, double value);
  void boolean(std::string_view key, bool value);
  void object(std::string_view key, const std::function<void()>& write_fields);
  void list(std::string_view key, const std::function<void()>& write_items);
  // A list with an object for each item.
  template <class Items, class WriteFields>
  void objects(std::string_view key, const Items& items, WriteFields write_fields) {
    list(key, [&] {
      for (const auto& item : items) object("", [&] { write_fields(item); });
    });
  }
  void texts(std::string_view key, const std::vector<std::string_view>& items);
  // The fields with which a report begins: the metric, and how much of it there is.
  void totals(const Selection& selection, const Metric& metric, double total, double count);
  // The fields "name", "library" and "file".
  void function(const gecko::Function& function);
  void finish();

 private:
  struct State;
  void begin(std::string_view key);

  Sink sink_;
  std::unique_ptr<State> state_;
};

}  // namespace gyre::report
