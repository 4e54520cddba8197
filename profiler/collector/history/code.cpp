#include "profiler/collector/history/code.h"

#include <fmt/format.h>

#include "platform/system/memory_reserve.h"
#include "profiler/stacks/module_rules.h"

namespace gyre::collector {

Module::Module(Identity identity, std::shared_ptr<symbols::ObjectFile> file)
    : identity_(std::move(identity)),
      name_(identity_.path.substr(identity_.path.rfind('/') + 1)),
      file_(std::move(file)) {}

Module::~Module() = default;

stacks::ModuleRules* Module::unwind_rules() {
  if (unwind_rules_ == nullptr && file_ != nullptr)
    unwind_rules_ =
        std::make_unique<stacks::ModuleRules>(file_->elf(), file_->path(), file_->root(), file_->go_table());
  return unwind_rules_.get();
}

const std::vector<symbols::SourceFrame>& Module::functions_at(uint64_t offset) {
  const std::lock_guard lock(mutex_);
  std::vector<symbols::SourceFrame>& functions = functions_[offset];
  try {
    if (functions.empty() && file_ != nullptr) functions = file_->resolve(file_->first_address() + offset);
  } catch (const std::bad_alloc&) {
    memory_reserve::note_failure();  // the address then stands for itself, with a note
  }
  if (functions.empty()) functions.push_back({fmt::format("{}+{:#x}", name_, offset), "", 0, 0, false});
  return functions;
}

std::string Module::variable_at(uint64_t offset) {
  const std::lock_guard lock(mutex_);
  return file_ == nullptr ? "" : file_->variable_at(file_->first_address() + offset);
}

const symbols::CallSite* Module::call_before(uint64_t offset, TracedValue argument) {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = calls_.try_emplace({offset, argument.kind, argument.number});
  std::optional<symbols::CallSite>& site = known->second;
  if (is_new && file_ != nullptr) site = file_->call_before(file_->first_address() + offset, argument);
  return site ? &*site : nullptr;
}

}  // namespace gyre::collector
