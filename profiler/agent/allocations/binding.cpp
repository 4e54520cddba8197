#include "profiler/agent/allocations/binding.h"

#include <link.h>

#include <optional>
#include <utility>

#include "platform/signal_safe/loaded_image.h"
#include "profiler/agent/allocations/functions.h"
#include "profiler/agent/rebinding.h"

namespace gyre::agent::allocations {
namespace {

// Goes through the modules in the order in which the loader searches them, as far as libc. An allocator is
// one that defines malloc. Anyone else's operator new, such as libstdc++'s, gets its memory from there.
class Search {
 public:
  Reach run() {
    const auto visit = [](dl_phdr_info* info, size_t, void* search) -> int {
      return static_cast<Search*>(search)->look_at(
          LoadedImage(info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}));
    };
    dl_iterate_phdr(visit, this);
    return reach_.value_or(Reach::kNone);
  }

  // Slots change one at a time, and a block must not be sampled before its free can be seen.
  void bind() const {
    for (const bool frees : {true, false}) {
      Rebinding rebindings[kFunctionCount];
      size_t count = 0;
      for (size_t function = 0; function < kFunctionCount; ++function) {
        const auto& [name, shape] = kFunctions[function];
        if (!found_[function].is_rebound || (shape >= Shape::kRealloc) != frees) continue;
        rebound_route.targets[function] = reinterpret_cast<Call>(found_[function].address);
        rebindings[count++] = {name, found_[function].address,
                               reinterpret_cast<void*>(rebound_wrapper(function))};
      }
      if (count > 0) rebind({rebindings, count});
    }
    // An allocator whose calloc calls malloc would have each block counted twice.
    for (size_t function = 0; function < kFunctionCount; ++function) {
      if (found_[function].may_be_called_within && kFunctions[function].shape != Shape::kFree)
        bind_within_own_module(kFunctions[function].name, found_[function].address);
    }
  }

 private:
  struct Definition {
    void* address = nullptr;  // the first, gyre's aside
    bool is_rebound = false;
    bool may_be_called_within = false;
  };

  // Returns whether the search is over.
  bool look_at(const LoadedImage& image) {
    const bool is_executable = std::exchange(is_first_, false);
    const void* malloc = image.find("malloc");
    const bool is_gyre = image.dynamic_section() == _DYNAMIC;
    if (malloc != nullptr && !reach_)
      reach_ = is_gyre ? Reach::kExported : is_executable ? Reach::kNone : Reach::kRebound;
    if (is_gyre || reach_ == Reach::kNone) return !is_gyre;

    const bool is_libc = image.find("gnu_get_libc_version") != nullptr;
    for (size_t function = 0; function < kFunctionCount; ++function) {
      Definition& definition = found_[function];
      if (definition.address != nullptr) continue;
      definition.address = image.find(kFunctions[function].name);
      if (definition.address == nullptr || malloc == nullptr) continue;
      const bool is_hidden = function < kExported && reach_ == Reach::kExported;
      definition.is_rebound = !is_hidden && !(is_libc && kFunctions[function].shape == Shape::kReallocArray);
      definition.may_be_called_within = !is_libc;
    }
    return is_libc;
  }

  std::optional<Reach> reach_;
  bool is_first_ = true;
  Definition found_[kFunctionCount];
};

}  // namespace

Reach bind_allocator() {
  static std::optional<Reach> reach;
  if (reach) return *reach;
  Search search;
  reach = search.run();
  if (reach != Reach::kNone) search.bind();
  return *reach;
}

}  // namespace gyre::agent::allocations
