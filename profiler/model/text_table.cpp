#include "profiler/model/text_table.h"

namespace gyre::model {

TextTable::Wanted TextTable::wanted(std::string_view text) const {
  return {static_cast<uint32_t>(absl::HashOf(text)), text, this};
}

std::optional<uint32_t> TextTable::find(const Wanted& wanted) const {
  const auto known = index_.find(wanted);
  return known == index_.end() ? std::nullopt : std::optional(known->index);
}

uint32_t TextTable::intern(std::string_view text) {
  const Wanted key = wanted(text);
  if (const auto known = find(key)) return *known;
  auto* copy = static_cast<char*>(arena_->allocate(text.size() + 1, 1));
  copy[text.copy(copy, text.size())] = '\0';
  text_bytes_ += text.size() + 1;
  texts_.emplace_back(copy, text.size());
  index_.insert({key.hash, size() - 1});
  return size() - 1;
}

}  // namespace gyre::model
