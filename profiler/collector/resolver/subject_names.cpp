#include "profiler/collector/resolver/subject_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "profiler/collector/history/code.h"
#include "profiler/model/waits.h"

namespace gyre::collector {
namespace {

// A site, split where the program calls the code that carries out its wait.
struct SplitSite {
  std::vector<std::string_view> system_functions;  // innermost first
  const symbols::SourceFrame* caller = nullptr;
};

SplitSite split_site(const std::vector<ModuleAddress>& stack) {
  SplitSite site;
  for (const auto& [module, offset] : stack) {
    for (const symbols::SourceFrame& frame : std::views::reverse(module->functions_at(offset))) {
      site.caller = &frame;
      if (!model::is_system_code({frame.function, module->name(), frame.file}) &&
          !frame.function.starts_with("operator new") && !module->name().starts_with("libgomp")) {
        return site;
      }
      site.system_functions.push_back(frame.function);
    }
  }
  return site;
}

// Locks, conditions and channels are often built on one way of putting a thread to sleep, so the outermost
// function that tells is believed.
WaitKind kind_of_bare_futex(const SplitSite& site) {
  // Go's runtime sleeps on a futex when it has nothing to run.
  if (site.caller != nullptr && site.caller->function.starts_with("runtime.futex"))
    return WaitKind::kCondition;
  for (const std::string_view function : std::views::reverse(site.system_functions)) {
    const std::string_view scope = function.substr(0, function.find('('));
    const auto has_any = [&](std::initializer_list<std::string_view> words) {
      return std::ranges::any_of(words,
                                 [&](std::string_view word) { return scope.find(word) != scope.npos; });
    };
    if (has_any({"Condvar", "CondVar", "Mutex::Await", "Mutex::LockWhen", "Notification", "BlockingCounter",
                 "arrier", "::mpsc::", "::mpmc::", "std::thread::", "__atomic_futex", "__atomic_wait",
                 "__platform_wait", "semaphore", "pthread_cond", "join", "sem_", "gomp_"})) {
      return WaitKind::kCondition;
    }
    if (has_any({"Mutex", "RwLock", "SpinLock"})) return WaitKind::kLock;
  }
  return WaitKind::kLock;
}

std::string name_of_site(const WaitSubject& subject, const symbols::SourceFrame& caller) {
  std::string name = fmt::format(
      "lock {} in {}", subject.is_allocation_site ? "allocated" : "first waited for", caller.function);
  if (!caller.file.empty() && caller.line != 0)
    name += fmt::format(" at {}:{}", caller.file.substr(caller.file.rfind('/') + 1), caller.line);
  return name;
}

}  // namespace

NamedSubject name_subject(const WaitSubject& subject) {
  const SplitSite site = split_site(subject.site);
  const symbols::SourceFrame* origin =
      subject.origin.empty() ? site.caller : split_site(subject.origin).caller;
  const WaitKind kind = subject.site.empty() ? subject.kind : kind_of_bare_futex(site);
  const bool is_lock = kind == WaitKind::kLock;
  const auto& [module, offset] = subject.variable;
  std::string name = module == nullptr ? "" : module->variable_at(offset);
  // Where in a condition variable its futex lies depends on glibc's version.
  if (!is_lock) name = name.substr(0, name.rfind("+0x"));
  if (name.empty()) name = is_lock && origin != nullptr ? name_of_site(subject, *origin) : subject.name;
  const bool is_idle = subject.is_idle && !is_lock;
  return {is_idle ? "idle: " + name : name, kind, is_idle};
}

}  // namespace gyre::collector
