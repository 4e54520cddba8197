#pragma once

#include <absl/container/flat_hash_set.h>

#include "profiler/heap/typing/containers.h"
#include "profiler/heap/typing/program_types.h"

namespace gyre::heap {

// How far a pointer's type is believed, where two disagree about a block.
enum class Trust : uint8_t {
  kNone,
  kGuess,   // the pointer does not fit the block by itself, but as an array or as a member
  kUnsure,  // it may be a leftover: in a local variable, or in an array of unknown length
  kPointer,
  kOwner,  // a container or a smart pointer
};

// Goes through the memory of typed objects, into their arrays, variants and containers, and tells a subclass
// of all that leads out of them. It does not recurse, however deep the data is.
class TypedWalk {
 protected:
  struct Place {
    uint64_t address;
    uint32_t owner;  // the object that it is in, by a number of the subclass's
    Label label;     // its path in that object
    Trust trust;     // the most that a pointer from here can have
  };

  // A shared_ptr, an Rc or an Arc, a weak one of those, or a Box of a trait object.
  struct SharedPointer {
    uint64_t counts;  // for a Box, the same as `object`
    uint64_t object;
    Type* type;  // null if it is not known
    bool is_weak;
    bool has_expired;
  };

  // An object whose type a vtable tells. It follows the counts of a make_shared, or else begins its block.
  struct WholeObject {
    Type* type = nullptr;
    uint64_t offset = 0;
  };

  TypedWalk(const MemoryCopy& memory, ProgramTypes& types) : memory_(memory), types_(types) {}
  virtual ~TypedWalk() = default;

  // Has `run` go through `count` objects in a row.
  void add(const Place& place, Type& type, uint64_t count = 1);
  void add(const Variable& variable, uint32_t owner, Label label, Trust trust);
  void run();

  WholeObject object_with_vtable(uint64_t address);

  virtual void on_pointer(const Place& place, const Slot& slot, uint64_t value) = 0;
  virtual void on_shared(const Place& place, Type& pointer_type, const SharedPointer& pointer) = 0;
  // Any of the words in these bytes may be a pointer.
  virtual void on_words(const Place& place, uint64_t size) = 0;
  virtual bool accepts(const Block& storage) = 0;
  // Returns whether the container's elements are to be objects of their own.
  virtual bool on_container(const Place& place, Type& type, const Contents& contents) = 0;
  // Returns the number of such an object.
  virtual uint32_t on_element(const Place& place, Type& type) = 0;

  const MemoryCopy& memory_;
  ProgramTypes& types_;

 private:
  struct Task {
    Place place;
    Type* type;
    uint64_t count;  // 0 for a container that is to be opened
    bool is_element;
  };

  void visit(const Place& place, Type& type, bool is_element);
  void add_case(const Place& place, Type& type, bool is_element);
  void add_virtual_base(const Place& place, const Slot& slot);
  void open_container(const Place& place, Type& type);
  void open_pointer(const Place& place, Type& type, const Container& layout);
  void open_function(const Place& place, Type& type, const Container& layout);
  void visit_entries(const Place& place, const Container& layout, bool are_objects);

  std::vector<Task> tasks_;
  Contents contents_;
  absl::flat_hash_set<std::pair<uint64_t, Type*>> virtual_bases_;
};

}  // namespace gyre::heap
