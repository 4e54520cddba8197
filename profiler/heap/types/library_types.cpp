#include "profiler/heap/types/library_types.h"

#include <algorithm>

// libstdc++ and Rust keep the names of their members and move them about, so those are looked up. libc++
// renames its members and keeps their places, so those are constants.
namespace gyre::heap {
namespace {

constexpr uint64_t kLinkSize = 8;
constexpr size_t kMostSearched = 500;

// Fills in a Container, which is void if anything that it needs is missing.
class Description {
 public:
  Description(TypeTable& table, Type& type) : table_(table), type_(type) {}

  std::optional<Container> finish() {
    const bool is_known = type_.path.starts_with("std::") && type_.path.find("::", 5) == std::string::npos
                              ? describe_cpp(std::string_view(type_.path).substr(5))
                              : describe_rust(type_.path);
    return is_known && is_whole_ ? std::optional(made_) : std::nullopt;
  }

 private:
  Member member(const Type& type, std::string_view name) {
    const auto found = find_member(type, name);
    is_whole_ &= found.has_value();
    return found.value_or(Member{.name = {}, .type = &type_});
  }
  uint64_t offset(std::string_view name) { return member(type_, name).offset; }
  uint64_t offset_if_any(std::string_view name) {
    const auto found = find_member(type_, name);
    return found ? found->offset : Container::kAbsent;
  }
  uint64_t place(std::string_view gnu_name, uint64_t llvm_offset) {
    if (!type_.is_llvm) return offset(gnu_name);
    is_whole_ &= llvm_offset + kLinkSize <= type_.size;
    return llvm_offset;
  }
  Type& parameter(Type& type, size_t index) {
    Type* found = table_.parameter(type, index);
    is_whole_ &= found != nullptr;
    return found != nullptr ? *found : type_;
  }

  void hold_in_buffer(Container::Kind kind, Type& element) {
    made_.kind = kind;
    made_.element = &element;
    made_.stride = element.size;
    is_whole_ &= element.size != 0;
  }

  // Each node has `links` bytes, and then an element or a pair of a key and an element.
  void hold_in_nodes(Container::Kind kind, uint64_t links, bool is_map) {
    made_.kind = kind;
    made_.element = &parameter(type_, is_map ? 1 : 0);
    if (is_map) {
      made_.key = &parameter(type_, 0);
      made_.key_offset = place_for(*made_.element, place_for(*made_.key, links));
      links = made_.key_offset + made_.key->size;
    }
    made_.element_offset = place_for(*made_.element, links);
    made_.stride = (made_.element_offset + made_.element->size + kLinkSize - 1) / kLinkSize * kLinkSize;
  }

  bool describe_cpp(std::string_view name) {
    const bool is_llvm = type_.is_llvm;
    if (name == "vector") {
      hold_in_buffer(Container::kVector, parameter(type_, 0));
      made_.first = place("_M_start", 0);
      return made_.element->name != "bool";
    }
    if (name == "basic_string") {
      made_.kind = is_llvm ? Container::kLlvmString : Container::kGnuString;
      made_.stride = type_.parameters.empty() ? 1 : parameter(type_, 0).size;
      return made_.stride != 0 && type_.size == (is_llvm ? 3 : 4) * kLinkSize;
    }
    if (name == "deque") {
      hold_in_buffer(is_llvm ? Container::kLlvmDeque : Container::kGnuDeque, parameter(type_, 0));
      made_.table = place("_M_map", 0);
      return !is_llvm || type_.size == 6 * kLinkSize;
    }
    if (name == "function") {
      made_.kind = is_llvm ? Container::kLlvmFunction : Container::kGnuFunction;
      made_.first = place("_M_manager", 4 * kLinkSize);
      return true;
    }
    if (name == "shared_ptr" || name == "weak_ptr") {
      made_.kind = Container::kSharedPointer;
      made_.element = table_.parameter(type_, 0);
      made_.is_weak = name == "weak_ptr";
      return type_.size == 2 * kLinkSize;
    }
    return describe_linked(name);
  }

  bool describe_linked(std::string_view name) {
    const bool is_llvm = type_.is_llvm;
    const bool is_map = name.ends_with("map");
    if (name == "list") {
      hold_in_nodes(Container::kChain, 2 * kLinkSize, false);
      made_.head = place("_M_node", 0);
      made_.link = is_llvm ? kLinkSize : 0;
      made_.first = made_.head + made_.link;
    } else if (name == "forward_list") {
      hold_in_nodes(Container::kChain, kLinkSize, false);
      made_.first = place("_M_head", 0);
    } else if (name == "map" || name == "multimap" || name == "set" || name == "multiset") {
      // libc++ puts the element into the padding after a node's colour.
      hold_in_nodes(is_llvm ? Container::kLlvmTree : Container::kGnuTree,
                    3 * kLinkSize + (is_llvm ? 1 : kLinkSize), is_map);
      made_.head = place("_M_header", kLinkSize);
      made_.first = made_.head + (is_llvm ? 0 : kLinkSize);
      made_.length = place("_M_node_count", 2 * kLinkSize);
    } else if (name.starts_with("unordered_")) {
      hold_in_nodes(Container::kChain, (is_llvm ? 2 : 1) * kLinkSize, is_map);
      made_.table = place("_M_buckets", 0);
      made_.capacity = place("_M_bucket_count", kLinkSize);
      made_.first = place("_M_before_begin", 2 * kLinkSize);
      made_.length = place("_M_element_count", 3 * kLinkSize);
    } else {
      return false;
    }
    return true;
  }

  bool describe_rust(std::string_view path) {
    const bool is_deque = path == "alloc::collections::vec_deque::VecDeque";
    if (path == "alloc::vec::Vec" || path == "alloc::string::String" || is_deque) {
      made_.kind = Container::kBuffer;
      made_.stride = 1;
      if (!path.ends_with("String")) hold_in_buffer(Container::kBuffer, parameter(type_, 0));
      made_.first = offset("ptr");
      made_.capacity = offset("cap");
      // Before Rust 1.67, a VecDeque's elements lie from `tail` up to `head`.
      const bool is_old_deque = is_deque && offset_if_any("tail") != Container::kAbsent;
      if (is_deque) made_.head = offset(is_old_deque ? "tail" : "head");
      (is_old_deque ? made_.tail : made_.length) = offset(is_old_deque ? "head" : "len");
      return true;
    }
    if (path == "alloc::boxed::Box" && offset_if_any("vtable") != Container::kAbsent) {
      made_.kind = Container::kRustPointer;
      made_.first = offset("pointer");
      made_.table = offset("vtable");
      return true;
    }
    if (path == "alloc::boxed::Box") {
      const Member data = member(type_, "data_ptr");
      hold_in_buffer(Container::kBuffer, table_.resolve(data.type->target));
      if (type_.own_name.starts_with("alloc::boxed::Box<str,")) made_.element = nullptr;
      made_.first = data.offset;
      made_.length = made_.capacity = offset("length");
      return true;
    }
    const bool is_counted = path.starts_with("alloc::rc::") || path.starts_with("alloc::sync::");
    if (is_counted && (path.ends_with("::Rc") || path.ends_with("::Arc") || path.ends_with("::Weak")))
      return describe_counted();
    if (path == "alloc::collections::btree::map::BTreeMap") return describe_btree();
    return (path.ends_with("::HashMap") || path.ends_with("::HashSet")) && describe_swiss_table();
  }

  // The block has two counts, and then the object.
  bool describe_counted() {
    const Member pointer = member(type_, "pointer");
    made_.kind = Container::kRustPointer;
    made_.is_weak = type_.path.ends_with("Weak");
    made_.element_offset = 2 * kLinkSize;
    made_.first = pointer.offset;
    made_.table = offset_if_any("vtable");
    made_.length = offset_if_any("length");
    if (made_.table == Container::kAbsent) made_.element = &parameter(type_, 0);
    if (made_.length == Container::kAbsent) return true;
    hold_in_buffer(Container::kRustPointer, parameter(type_, 0));
    return !made_.is_weak;
  }

  bool describe_swiss_table() {
    Type& entry = parameter(*member(type_, "table").type, 0);
    const Member key = member(entry, "__0");
    const Member value = member(entry, "__1");
    hold_in_buffer(Container::kSwissTable, entry);
    const bool is_set = value.type->size == 0;
    made_.key = is_set ? nullptr : key.type;
    made_.key_offset = key.offset;
    made_.element = is_set ? key.type : value.type;
    made_.element_offset = is_set ? key.offset : value.offset;
    made_.first = offset("ctrl");
    made_.capacity = offset("bucket_mask");
    made_.length = offset("items");
    return true;
  }

  bool describe_btree() {
    const Member root = member(type_, "node");
    const Type& leaf = parameter(*root.type, 0);
    made_.kind = Container::kBTree;
    made_.key = &parameter(type_, 0);
    made_.element = &parameter(type_, 1);
    made_.first = root.offset;
    made_.table = offset("height");
    made_.length = offset("length");
    made_.link = member(leaf, "len").offset;
    made_.key_offset = member(leaf, "keys").offset;
    made_.element_offset = member(leaf, "vals").offset;
    made_.stride = leaf.size;
    return true;
  }

  TypeTable& table_;
  Type& type_;
  Container made_;
  bool is_whole_ = true;
};

// GCC lists no arguments for a variant, but each level of its union names one.
std::vector<Type*> alternatives_of(TypeTable& table, Type& variant) {
  std::vector<Type*> alternatives;
  for (size_t index = 0; variant.is_llvm && index < variant.parameters.size(); ++index)
    alternatives.push_back(table.parameter(variant, index));
  for (auto level = find_member(variant, "_M_u"); level; level = find_member(*level->type, "_M_rest")) {
    if (const auto first = find_member(*level->type, "_M_first"))
      alternatives.push_back(table.parameter(*first->type, 0));
  }
  return alternatives;
}

}  // namespace

std::optional<Member> find_member(const Type& type, std::string_view name) {
  std::vector<Member> queue = type.members;
  for (size_t next = 0; next < std::min(queue.size(), kMostSearched); ++next) {
    const Member outer = queue[next];
    if (outer.name == name) return outer;
    for (const auto* parts : {&outer.type->members, &outer.type->cases}) {
      for (Member inner : *parts) {
        inner.offset += outer.offset;
        queue.push_back(inner);
      }
    }
  }
  return std::nullopt;
}

std::optional<Container> as_container(TypeTable& table, Type& type) {
  return type.is_library ? Description(table, type).finish() : std::nullopt;
}

void add_cases(TypeTable& table, Type& type) {
  std::vector<Type*> alternatives;
  std::optional<Member> tag;
  uint64_t offset = 0;
  if (type.path == "std::optional") {
    tag = find_member(type, type.is_llvm ? "__engaged_" : "_M_engaged");
    alternatives = {table.parameter(type, 0)};
  } else if (type.path == "std::variant") {
    tag = find_member(type, type.is_llvm ? "__index" : "_M_index");
    alternatives = alternatives_of(table, type);
  } else if (type.is_library && (type.path.ends_with("::OnceLock") || type.path.ends_with("::LazyLock") ||
                                 type.path.ends_with("::lazy::Storage"))) {
    // These are mostly globals, which are zeros until they are set. So they need no tag.
    const auto value = std::ranges::find_if(
        type.members, [](const Member& each) { return each.name == "value" || each.name == "data"; });
    if (value == type.members.end()) return;
    tag = Member{};
    offset = value->offset;
    alternatives = {table.parameter(type, 0)};
  }
  const auto is_unfit = [&](const Type* each) {
    return each == nullptr || each == &type || offset + each->size > type.size;
  };
  if (!tag || alternatives.empty() || std::ranges::any_of(alternatives, is_unfit)) return;
  type.tag_offset = tag->offset;
  type.tag_size = tag->type == nullptr ? 0 : std::min(tag->type->size, kLinkSize);
  for (Type* alternative : alternatives) {
    const uint64_t selector = type.path == "std::optional" ? 1 : type.cases.size();
    type.cases.push_back({.name = {}, .offset = offset, .type = alternative, .tag = selector});
  }
}

}  // namespace gyre::heap
