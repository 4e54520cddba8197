#include "profiler/runtimes/languages.h"

#include "profiler/runtimes/hotspot/hotspot.h"
#include "profiler/runtimes/php/php.h"
#include "profiler/runtimes/python/python.h"
#include "profiler/runtimes/ruby/ruby.h"
#include "profiler/runtimes/v8/v8.h"

namespace gyre::runtimes {
namespace {

// A new language goes at the end, so that the others keep their numbers.
constexpr const Language* kLanguages[] = {&python::kLanguage, &hotspot::kLanguage, &ruby::kLanguage,
                                          &php::kLanguage, &v8::kLanguage};

}  // namespace

std::span<const Language* const> languages() { return kLanguages; }

Recognition recognise(Host& host, Memory& memory) {
  for (size_t number = 1; number <= std::size(kLanguages); ++number) {
    if (const std::optional<Recognition> found = language_of(number)->recognise(host, memory))
      return {found->runtime, found->version, static_cast<uint8_t>(number)};
  }
  return {};
}

}  // namespace gyre::runtimes
