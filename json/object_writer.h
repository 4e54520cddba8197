#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gyre::json {

// Writes one JSON object, by calls that nest as its parts do. Inside a list, the key is left out. Text may be
// any bytes. Profiles and snapshots have faster writers of their own.
class ObjectWriter {
 public:
  using Part = std::function<void()>;
  using Sink = std::function<void(std::string_view)>;
  // ASCII keeps the control characters in a name from reaching a terminal.
  enum Encoding { kAscii, kUtf8 };

  // A `sink` gets the text as it grows.
  explicit ObjectWriter(Encoding encoding = kAscii, Sink sink = nullptr);
  ~ObjectWriter();

  void text(std::string_view key, std::string_view value);
  void boolean(std::string_view key, bool value);
  void real(std::string_view key, double value);
  void null(std::string_view key) { literal(key, "null"); }
  void integer(std::string_view key, std::integral auto value) { literal(key, std::to_string(value)); }
  void integer(std::string_view key, std::optional<uint64_t> value) {
    value ? integer(key, *value) : null(key);
  }
  void object(std::string_view key, const Part& write_fields);
  void list(std::string_view key, const Part& write_items);
  // A list with an object for each item.
  template <class Items, class WriteFields>
  void objects(std::string_view key, const Items& items, WriteFields write_fields) {
    list(key, [&] {
      for (const auto& item : items) object("", [&] { write_fields(item); });
    });
  }
  void texts(std::string_view key, const std::vector<std::string_view>& items) {
    list(key, [&] {
      for (const std::string_view item : items) text("", item);
    });
  }

  // Ends the object, and returns all that no sink has had.
  std::string finish();

 private:
  struct State;
  void begin(std::string_view key);
  void literal(std::string_view key, std::string_view value);

  std::unique_ptr<State> state_;
};

}  // namespace gyre::json
