// How the counters of the typed profile look in a Gecko file, for its reader and its writer.
#pragma once

#include <string_view>

namespace gyre::gecko {

struct CounterDescription {
  std::string_view name;
  std::string_view category;
  std::string_view text;
};

// In the order of model::Counter::Kind.
constexpr CounterDescription kCounterDescriptions[] = {
    {"RSS", "Memory", "Resident memory"},
    {"USS", "Memory", "Resident memory that no other process shares"},
    {"CPU package", "power", "Energy used by the whole machine's processors"},
    {"Live bytes", "Memory", "Memory that has been allocated and not freed"}};

constexpr double kPicowattHoursPerMicrojoule = 1e6 / 3600;

}  // namespace gyre::gecko
