#include "profiler/collector/resolver/subject_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "profiler/collector/history/code.h"
#include "profiler/model/provenance.h"

namespace gyre::collector {
namespace {

// A site, split where the program calls the code that carries out its wait.
struct SplitSite {
  std::vector<std::string_view> system_functions;  // innermost first
  const symbols::SourceFrame* caller = nullptr;
};

bool has_any(std::string_view function, std::initializer_list<std::string_view> words) {
  const std::string_view scope = function.substr(0, function.find('('));
  return std::ranges::any_of(words, [&](std::string_view word) { return scope.find(word) != scope.npos; });
}

// The system's code, and the libraries that make locks of their own.
bool carries_out_waits(const model::Function& function) {
  return model::is_system_code(function) || function.library.starts_with("libabsl_") ||
         has_any(function.name.substr(0, function.name.find('<', 1)),
                 {"absl::", "parking_lot", "lock_api::", "g_cond_", "g_mutex_"});
}

SplitSite split_site(const std::vector<ModuleAddress>& stack) {
  SplitSite site;
  for (const auto& [module, offset] : stack) {
    for (const symbols::SourceFrame& frame : std::views::reverse(module->functions_at(offset))) {
      site.caller = &frame;
      if (!carries_out_waits({frame.function, module->name(), frame.file})) return site;
      site.system_functions.push_back(frame.function);
    }
  }
  return site;
}

// These schedulers put a thread that has nothing to run to sleep on a word of its own.
bool is_in_scheduler(const SplitSite& site) {
  return (!site.system_functions.empty() && site.system_functions.front().starts_with("runtime.futex")) ||
         (site.caller != nullptr &&
          has_any(site.caller->function, {"tokio::runtime::scheduler", "rayon_core::sleep"}));
}

// Locks, conditions and channels are often built on one way of putting a thread to sleep, so the outermost
// function that tells is believed.
std::optional<WaitKind> kind_of_bare_futex(const SplitSite& site) {
  if (is_in_scheduler(site)) return WaitKind::kCondition;
  for (const std::string_view function : std::views::reverse(site.system_functions)) {
    if (has_any(function,
                {"Condvar", "CondVar", "Mutex::Await", "Mutex::LockWhen", "Notification", "BlockingCounter",
                 "arrier", "::mpsc::", "::mpmc::", "std::thread::", "__atomic_futex", "__atomic_wait",
                 "__platform_wait", "semaphore", "_cond_", "join", "sem_"})) {
      return WaitKind::kCondition;
    }
    if (has_any(function, {"Mutex", "RwLock", "SpinLock", "mutex_", "rwlock_", "GOMP_critical", "omp_set_"}))
      return WaitKind::kLock;
  }
  // Apart from its locks, OpenMP's library has only barriers.
  const auto is_in_openmp = [](std::string_view function) { return has_any(function, {"gomp", "GOMP_"}); };
  if (std::ranges::any_of(site.system_functions, is_in_openmp)) return WaitKind::kCondition;
  return std::nullopt;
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
  const WaitKind kind = kind_of_bare_futex(site).value_or(subject.kind);
  const bool is_lock = kind == WaitKind::kLock;
  const auto& [module, offset] = subject.variable;
  std::string name = module == nullptr ? "" : module->variable_at(offset);
  // Where in a condition variable its futex lies depends on glibc's version.
  if (!is_lock) name = name.substr(0, name.rfind("+0x"));
  if (name.empty()) name = is_lock && origin != nullptr ? name_of_site(subject, *origin) : subject.name;
  const bool is_idle = (subject.is_idle || (is_in_scheduler(site) && !subject.is_in_span)) && !is_lock &&
                       (subject.site.empty() || kind == WaitKind::kCondition);
  return {is_idle ? "idle: " + name : name, kind, is_idle};
}

}  // namespace gyre::collector
