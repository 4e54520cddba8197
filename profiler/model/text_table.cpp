#include "profiler/model/text_table.h"

namespace gyre::model {

std::optional<uint32_t> TextTable::find(std::string_view text) const {
  const auto known = index_.find(Wanted{static_cast<uint32_t>(absl::HashOf(text)), text, this});
  return known == index_.end() ? std::nullopt : std::optional(known->index);
}

uint32_t TextTable::intern(std::string_view text) {
  const auto hash = static_cast<uint32_t>(absl::HashOf(text));
  if (const auto known = index_.find(Wanted{hash, text, this}); known != index_.end()) return known->index;
  auto* copy = static_cast<char*>(arena_->allocate(text.size() + 1, 1));
  copy[text.copy(copy, text.size())] = '\0';
  text_bytes_ += text.size() + 1;
  texts_.emplace_back(copy, text.size());
  index_.insert({hash, size() - 1});
  return size() - 1;
}

}  // namespace gyre::model
