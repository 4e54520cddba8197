#include "tests/support/json.h"

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include "platform/error.h"

namespace gyre::test {

checked_json::Document parse_json(const std::string& text) {
  checked_json::Document document;
  document.Parse<checked_json::kParseValidateEncodingFlag>(text.data(), text.size());
  if (document.HasParseError()) fail("not valid JSON at byte {}: {:.200}", document.GetErrorOffset(), text);
  return document;
}

std::string text_of(const Json& value) {
  if (value.IsString()) return {value.GetString(), value.GetStringLength()};
  checked_json::StringBuffer buffer;
  checked_json::Writer writer(buffer);
  value.Accept(writer);
  return buffer.GetString();
}

}  // namespace gyre::test
