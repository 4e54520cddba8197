#include "profiler/agent/allocations/binding.h"

#include <cstring>
#include <optional>
#include <utility>

#include "profiler/agent/allocations/functions.h"
#include "profiler/agent/linking/module_walk.h"
#include "profiler/agent/linking/rebinding.h"

namespace gyre::agent::allocations {
namespace {

constexpr size_t kFree = index_of("free");
constexpr size_t kLibcFree = index_of("__libc_free");

bool is_gyre(const LoadedImage& image) { return image.dynamic_section() == _DYNAMIC; }
bool is_libc(const LoadedImage& image) { return image.find("gnu_get_libc_version") != nullptr; }

// Also finds a symbol that has no default version, as those of glibc's debugging allocator have none. dlsym
// skips such a symbol, but the program's calls are bound to it.
void* definition_in(const LoadedImage& image, const char* name) {
  if (void* usual = image.find(name)) return usual;
  for (const Elf64_Sym& symbol : image.symbols_hashed_like(name)) {
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
        std::strcmp(image.name(symbol), name) == 0)
      return reinterpret_cast<void*>(image.bias() + symbol.st_value);
  }
  return nullptr;
}

// Finds the definitions of the first `count` entries of kFunctions, in the modules up to and including libc.
//
// Only the functions of an allocator, which is a module that defines malloc, are rebound. Another module's
// operator new, such as libstdc++'s, calls malloc, and is seen there.
class Search {
 public:
  explicit Search(size_t count) : count_(count) {
    visit_modules([&](const LoadedImage& image) { return look_at(image); });
  }

  Reach reach() const { return reach_.value_or(Reach::kNone); }

  // The functions that free are rebound first. GOT slots change one at a time, and a block that was sampled
  // before its free could be seen would look like a leak.
  void bind() const {
    for (const bool frees : {true, false}) {
      Rebinding rebindings[kFunctionCount + 1];
      size_t count = 0;
      for (size_t function = 0; function < kFunctionCount; ++function) {
        if (found_[function].is_rebound && (kFunctions[function].shape >= Shape::kRealloc) == frees)
          rebindings[count++] = route(function);
      }
      // libc's own free is wrapped too, where another allocator hides it. A free that passes two wrappers is
      // harmless.
      if (frees && found_[kLibcFree].is_rebound && found_[kLibcFree].address != found_[kFree].address) {
        rebindings[count] = route(kLibcFree);
        rebindings[count++].name = "free";
      }
      if (count > 0) rebind({rebindings, count});
    }
    // The allocator's calls to itself skip the wrappers. Otherwise a calloc that calls malloc would have its
    // block counted twice.
    for (size_t function = 0; function < kFunctionCount; ++function) {
      if (found_[function].may_be_called_within && kFunctions[function].shape != Shape::kFree)
        bind_within_module(found_[function].address, kFunctions[function].name, found_[function].address);
    }
  }

  // Binds callers straight to the allocator, but only for the functions that `bind` can later rebind to a
  // wrapper.
  void bypass() const {
    Rebinding rebindings[kExported];
    size_t count = 0;
    for (size_t function = 0; function < kExported; ++function) {
      const Definition& found = found_[function];
      if (found.is_rebound && found.exported != nullptr)
        rebindings[count++] = {kFunctions[function].name, found.exported, found.address};
    }
    rebind_calls({rebindings, count});
  }

 private:
  struct Definition {
    void* address = nullptr;   // the first definition that is not gyre's
    void* exported = nullptr;  // gyre's definition, if it precedes `address`
    bool is_rebound = false;
    bool may_be_called_within = false;
  };

  Rebinding route(size_t function) const {
    const Definition& found = found_[function];
    const Call wrapper = rebound_wrapper(function);
    rebound_route.targets[function] = reinterpret_cast<Call>(found.address);
    // When an allocator precedes gyre, the exported wrappers do not sample. But the functions that this
    // allocator lacks still reach them, so they forward to the rebound wrapper, which does.
    if (reach_ == Reach::kRebound && found.exported != nullptr) exported_route.targets[function] = wrapper;
    return {kFunctions[function].name, found.address, reinterpret_cast<void*>(wrapper)};
  }

  // Returns whether the search is over.
  bool look_at(const LoadedImage& image) {
    const bool is_executable = std::exchange(is_first_, false);
    const bool is_allocator = definition_in(image, "malloc") != nullptr;
    if (is_allocator && !reach_)
      reach_ = is_gyre(image) ? Reach::kExported : is_executable ? Reach::kNone : Reach::kRebound;
    if (reach_ == Reach::kNone) return true;

    const bool is_last = is_libc(image);
    for (size_t function = 0; function < count_; ++function) {
      Definition& found = found_[function];
      if (found.address != nullptr || (function == kLibcFree && !is_last)) continue;
      (is_gyre(image) ? found.exported : found.address) = definition_in(image, kFunctions[function].name);
      if (found.address == nullptr || !(is_allocator || function == kFree)) continue;
      found.is_rebound = !(is_last && kFunctions[function].shape == Shape::kReallocArray);
      found.may_be_called_within = !is_last;
    }
    return is_last;
  }

  size_t count_;
  std::optional<Reach> reach_;
  bool is_first_ = true;
  Definition found_[kFunctionCount];
};

// The first definition of `name` in the modules after gyre, up to libc.
void* next_after_gyre(const char* name) {
  void* found = nullptr;
  visit_modules_up_to_libc(
      [&](const LoadedImage& image) { return (found = definition_in(image, name)) != nullptr; });
  return found;
}

}  // namespace

Reach bind_allocator() {
  static std::optional<Reach> reach;
  if (reach) return *reach;
  const Search search(kFunctionCount);
  reach = search.reach();
  if (reach != Reach::kNone) search.bind();
  return *reach;
}

void find_exported_targets() {
  static std::atomic<bool> has_begun;
  if (has_begun.load(std::memory_order_relaxed) || has_begun.exchange(true)) return;
  for (size_t function = 0; function < kExported; ++function) {
    const char* name = kFunctions[function].name;
    void* target = is_behind_libc() ? nullptr : next_after_gyre(name);
    exported_route.targets[function] =
        reinterpret_cast<Call>(target != nullptr ? target : find_next_definition(name));
  }
}

void bypass_wrappers() {
  const Search search(kExported);
  if (search.reach() == Reach::kExported) search.bypass();
}

}  // namespace gyre::agent::allocations
