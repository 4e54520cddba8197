#include "profiler/model/table_builder.h"

namespace gyre::model {
namespace {

// The index of `item` in `items`, to which it is added if `key` is new.
template <class Indexes, class Item>
uint32_t index_for(Indexes& indexes, const typename Indexes::key_type& key, std::vector<Item>& items,
                   const Item& item) {
  if (const auto found = indexes.find(key); found != indexes.end()) return found->second;
  items.push_back(item);
  return indexes[key] = items.size() - 1;
}

}  // namespace

std::string_view TableBuilder::text(std::string_view text) {
  return profile_.strings[profile_.strings.intern(text)];
}

uint32_t TableBuilder::function(Function function, const Variant& variant) {
  for (std::string_view* field : {&function.name, &function.library, &function.file}) *field = text(*field);
  return index_for(
      functions_,
      {function.name.data(), function.library.data(), function.file.data(), function.line, variant},
      profile_.functions, function);
}

uint32_t TableBuilder::library(Library library) {
  for (std::string_view* field : {&library.name, &library.path, &library.build_id}) *field = text(*field);
  const uint32_t index =
      index_for(libraries_, {library.path.data(), library.build_id.data(), 0}, profile_.libraries, library);
  profile_.libraries[index].size = std::max(profile_.libraries[index].size, library.size);
  return index;
}

uint32_t TableBuilder::category(Category category) {
  for (std::string_view* field : {&category.name, &category.detail}) *field = text(*field);
  return index_for(categories_,
                   {category.name.data(), category.detail.data(), static_cast<uint8_t>(category.kind)},
                   profile_.categories, category);
}

uint32_t TableBuilder::frame(const Frame& frame) {
  return index_for(
      frames_, {frame.function, frame.line, frame.library, frame.category, frame.offset, frame.inline_depth},
      profile_.frames, frame);
}

}  // namespace gyre::model
