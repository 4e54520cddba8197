#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace gyre::heap {

// One JSON object, built by calls that nest as its parts do.
class JsonText {
 public:
  using Part = std::function<void()>;

  JsonText();
  ~JsonText();

  void text(const char* key, std::string_view value);
  void number(const char* key, std::optional<uint64_t> value);  // null if empty
  void change(const char* key, int64_t value);
  void flag(const char* key, bool value);
  void object(const char* key, const Part& members);
  void array(const char* key, const Part& items);
  // Inside an array:
  void item(const Part& members);
  void item(std::string_view value);

  std::string finish();

 private:
  struct Writer;
  std::unique_ptr<Writer> writer_;
};

}  // namespace gyre::heap
