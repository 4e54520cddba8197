#include "platform/trace/remote_unwinder.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "platform/cpu/instructions.h"
#include "platform/process/proc.h"
#include "platform/unwind/libunwind.h"

namespace gyre {
namespace {

// The pages last read from another process. Each thread of this process has one, for all its walks.
class PageCache {
 public:
  void start(pid_t tid) {
    tid_ = tid;
    for (Page& page : pages_) page.address = kNone;
  }

  bool read(uintptr_t address, void* bytes, size_t size) {
    for (auto* out = static_cast<char*>(bytes); size > 0;) {
      const uintptr_t offset = address % cpu::kMinPageSize;
      const size_t count = std::min(size, cpu::kMinPageSize - offset);
      Page& page = pages_[address / cpu::kMinPageSize % pages_.size()];
      if (page.address != address - offset) {
        if (proc::read_memory(tid_, address - offset, page.bytes) != cpu::kMinPageSize) return false;
        page.address = address - offset;
      }
      std::memcpy(out, page.bytes + offset, count);
      out += count;
      address += count;
      size -= count;
    }
    return true;
  }

 private:
  static constexpr uintptr_t kNone = 1;
  struct Page {
    uintptr_t address = kNone;
    char bytes[cpu::kMinPageSize];
  };

  pid_t tid_ = 0;
  std::vector<Page> pages_{61};
};

thread_local PageCache pages;

}  // namespace

class RemoteUnwinder::Process final : public AddressSpace {
 public:
  explicit Process(pid_t pid) : pid_(pid) { load_libunwind(); }

  using AddressSpace::read;
  bool read(uintptr_t address, void* bytes, size_t size) override { return pages.read(address, bytes, size); }

  bool find_module(uintptr_t address, LoadedModule& module) override {
    const proc::Mapping* mapping = executable_mapping(address);
    if (mapping == nullptr || mapping->path.empty()) return false;
    const proc::Mapping* first = mapping;
    while (first != mappings_.data() && (first->offset != 0 || first->path != mapping->path)) --first;
    if (!describe_module(first->start, module)) return false;
    auto known = std::ranges::find_if(modules_, [&](const Module& other) {
      return other.loaded.start == module.start && other.loaded.build_id == module.build_id &&
             other.path == mapping->path;
    });
    if (known == modules_.end() && modules_.size() == UINT16_MAX) return false;
    module.id = known - modules_.begin() + 1;
    if (known == modules_.end()) modules_.push_back({module, mapping->path});
    return true;
  }

  // The next four methods are the `Stack` that Unwinder::walk reads.
  bool load(uintptr_t address, uintptr_t& value) { return read(address, value); }
  static void enter(uintptr_t /*sp*/) {}
  static bool signals_blocked() { return true; }  // no handler of this process unwinds

  // /proc does not tell the frame pointer, and no callee may have saved it. So search the stack, above what
  // the function's prologue reserves, for a frame record from which the walk reaches the outermost frame.
  uintptr_t guess_fp(const cpu::FrameState& frame) {
    constexpr uintptr_t kSearched = 32 << 10;
    if (guessing_) return cpu::Registers::kUnknown;
    guessing_ = true;
    const uintptr_t start = unwinder_.function_start(frame.ip - 1);
    const uintptr_t lowest = frame.sp + (start == 0 ? 0 : cpu::least_frame_size(*this, start));
    uintptr_t found = cpu::Registers::kUnknown;
    uintptr_t caller = 0;
    for (uintptr_t fp = lowest; fp < lowest + kSearched && load(fp + cpu::kReturnAddressOffset, caller);
         fp += sizeof fp) {
      const proc::Mapping* code = proc::find_mapping(mappings_, caller);
      if (code != nullptr && code->executable && cpu::follows_call(*this, caller) &&
          unwinder_.walk(cpu::Registers::of_frame(frame.ip, frame.sp, fp, false), *this,
                         [](const StackFrame&) {})) {
        found = fp;
        break;
      }
    }
    guessing_ = false;
    return found;
  }

  bool walk(pid_t tid, const cpu::Registers& registers, std::vector<StackFrame>& frames) {
    pages.start(tid);
    frames.clear();
    mappings_are_fresh_ = reads_ahead_;
    return unwinder_.walk(registers, *this, [&](const StackFrame& frame) { frames.push_back(frame); });
  }

  const Module& module(uint16_t id) const { return modules_[id - 1]; }

  void read_mappings_ahead() {
    reads_ahead_ = true;
    unwinder_.forget_rules();
    read_mappings();
  }

  void forget_modules() {
    mappings_.clear();
    unwinder_.forget_rules();
  }

 private:
  void read_mappings() {
    mappings_ = proc::mappings(pid_);
    std::erase_if(mappings_,
                  [](const proc::Mapping& other) { return other.path.empty() && !other.executable; });
    mappings_are_fresh_ = true;
  }

  const proc::Mapping* executable_mapping(uintptr_t address) {
    const proc::Mapping* mapping = proc::find_mapping(mappings_, address);
    if ((mapping == nullptr || !mapping->executable) && !mappings_are_fresh_) {
      read_mappings();
      mapping = proc::find_mapping(mappings_, address);
    }
    return mapping != nullptr && mapping->executable ? mapping : nullptr;
  }

  pid_t pid_;
  std::vector<proc::Mapping> mappings_;
  bool mappings_are_fresh_ = false;
  bool reads_ahead_ = false;
  bool guessing_ = false;
  std::deque<Module> modules_;
  RuleCache::Bucket cache_[512] = {};
  Unwinder unwinder_{*this, cache_};
};

RemoteUnwinder::RemoteUnwinder(pid_t pid) : process_(std::make_unique<Process>(pid)) {}

RemoteUnwinder::~RemoteUnwinder() = default;

bool RemoteUnwinder::walk(pid_t tid, const cpu::Registers& registers, std::vector<StackFrame>& frames) {
  return process_->walk(tid, registers, frames);
}

const RemoteUnwinder::Module& RemoteUnwinder::module(uint16_t id) const { return process_->module(id); }

void RemoteUnwinder::read_mappings_ahead() { process_->read_mappings_ahead(); }

void RemoteUnwinder::forget_modules() { process_->forget_modules(); }

}  // namespace gyre
