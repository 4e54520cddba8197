#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A program's types, as its DWARF describes them. Nothing in this folder reads a process.
namespace gyre::heap {

struct Type;

// A type that is read only when it is needed, so that one pointer does not bring in all of a program's types.
struct TypeRef {
  Dwarf_Die die = {};  // all zeros for void
  uint32_t module = 0;
  Type* resolved = nullptr;
};

struct Member {
  std::string_view name;  // empty for a base class
  uint64_t offset = 0;
  Type* type = nullptr;
  bool is_base = false;
  // For a virtual base: its offset is in the vtable, this many bytes before the vtable's address.
  uint64_t vtable_slot = 0;
  // For a case: the tag that selects it. Empty for the case that has all other tags.
  std::optional<uint64_t> tag = {};
};

// Where a container or a smart pointer of a standard library keeps its things.
struct Container {
  static constexpr uint64_t kAbsent = UINT64_MAX;

  // "Gnu" is libstdc++, and "Llvm" is libc++.
  enum Kind : uint8_t {
    kVector,  // pointers to the start, the end and the end of the capacity
    kGnuString,
    kLlvmString,
    kGnuDeque,
    kLlvmDeque,
    kChain,  // lists and hash tables, whose nodes are linked in a row
    kGnuTree,
    kLlvmTree,
    kGnuFunction,
    kLlvmFunction,
    kBuffer,  // Rust's Vec, String, boxed slice and VecDeque
    kSwissTable,
    kBTree,
    // These two are pointers, which own no storage apart from the object.
    kSharedPointer,
    kRustPointer,  // Rc, Arc, and a Box of a trait object
  };

  Kind kind = kVector;
  // Offsets in the container.
  uint64_t first = 0;  // of the pointer to the buffer, the first node or the root
  uint64_t length = kAbsent;
  uint64_t capacity = kAbsent;
  uint64_t table = kAbsent;  // of the pointer to the buckets, the chunks or the vtable; of a B-tree's height
  uint64_t head = kAbsent;   // of a ring buffer's first index, or of the sentinel that ends a list
  uint64_t tail = kAbsent;   // of a ring buffer's last index, where it has no length
  // Offsets in a node.
  uint64_t link = 0;  // of the pointer to the next one; of a B-tree's count
  uint64_t key_offset = 0;
  uint64_t element_offset = 0;

  uint64_t stride = 0;      // the size of an element of a buffer, or of a whole node
  Type* key = nullptr;      // null unless it is a map
  Type* element = nullptr;  // null for text, and where the type is known only at run time
  bool is_weak = false;

  // An Rc or an Arc of a slice is read as a container.
  bool is_pointer() const { return kind >= kSharedPointer && length == kAbsent; }
  bool is_function() const { return kind == kGnuFunction || kind == kLlvmFunction; }
};

// The name of a field, or of a path through fields and elements: see Labels.
using Label = uint32_t;

// A part of a type that may refer to a block. Numbers and padding have no slot.
struct Slot {
  enum Kind : uint8_t {
    kPointer,       // `type` is the pointer's own
    kOwner,         // a unique_ptr or a Box
    kOwnerOfArray,  // a unique_ptr<T[]>
    kWords,         // `count` bytes of which any word may be a pointer, as in a union or a buffer
    kArray,         // `count` times `type`
    kCases,         // one of the cases of `type`
    kVirtualBase,   // `type`, at the offset that is `count` bytes before the vtable's address
    kContainer,
    kClass,  // a class of the program's own that is a container's element, and so counts as an object
  };

  Kind kind;
  Label label;
  uint64_t offset;
  Type* type = nullptr;
  uint64_t count = 0;
};

struct Type {
  enum Kind : uint8_t { kUnknown, kNumber, kByte, kPointer, kArray, kRecord, kUnion };

  Kind kind = kUnknown;
  std::string name;           // as it is shown: "std::vector<shop::Item>". Empty for pointers and arrays.
  std::string path;           // without its own arguments and inline namespaces: "std::vector"
  std::string_view own_name;  // as in DWARF: "vector<shop::Item, std::allocator<shop::Item> >"
  uint64_t size = 0;
  uint64_t alignment = 1;
  bool is_library = false;  // of the standard library of C++ or Rust
  bool is_llvm = false;     // of libc++
  bool has_destructor = false;
  bool is_polymorphic = false;      // it has virtual functions or bases
  bool begins_with_vtable = false;  // its own, or its first member's

  TypeRef target;  // of a pointer, or an array's element
  uint64_t count = 0;
  std::vector<Member> members;
  std::vector<TypeRef> parameters;
  // A Rust enum, an optional or a variant holds one of its cases.
  std::vector<Member> cases;
  uint64_t tag_offset = 0;
  uint64_t tag_size = 0;

  // Filled in by Layouts.
  std::optional<Container> container;
  std::optional<std::vector<Slot>> slots[2];

  // Whether it is a struct or class of the program's own, with a name and some contents.
  bool is_class() const {
    return kind == kRecord && !is_library && !own_name.empty() && !(members.empty() && cases.empty());
  }
  // A pointer to a node of a standard container, as in an iterator, says less than the container does.
  bool can_name_block() const { return kind != kUnknown && !(is_library && own_name.starts_with('_')); }
  // The last member, if that is an array which may go on past the struct's end.
  const Member* flexible_member() const {
    const Member* last = kind == kRecord && !is_library && !members.empty() ? &members.back() : nullptr;
    return last != nullptr && last->type->kind == kArray && last->type->count <= 1 ? last : nullptr;
  }
};

// A type that several units describe is mostly one object, but need not be.
inline bool is_same(const Type& one, const Type& other) {
  return &one == &other || (one.size == other.size && !one.own_name.empty() && one.name == other.name);
}

inline uint64_t size_of(const Slot& slot) {
  if (slot.kind == Slot::kWords) return slot.count;
  if (slot.kind == Slot::kVirtualBase) return 0;
  return slot.type->size * (slot.kind == Slot::kArray ? slot.count : 1);
}

// The first offset from `offset` on at which a `type` can lie.
inline uint64_t place_for(const Type& type, uint64_t offset) {
  return (offset + type.alignment - 1) / type.alignment * type.alignment;
}

}  // namespace gyre::heap
