// Stands in for profiler/runtimes/hotspot/ on a CPU whose layout of HotSpot's frames is not known.
#include "profiler/runtimes/hotspot/hotspot.h"

namespace gyre::runtimes::hotspot {
namespace {

std::optional<Recognition> recognise(Host& host, Memory& /*memory*/) {
  if (!host.find("gHotSpotVMStructs")) return std::nullopt;
  return Recognition{.version = Recognition::kUnported};
}

bool folds(std::string_view /*module_name*/, std::string_view /*function*/) { return false; }

}  // namespace

constinit const Language kLanguage{"Java", recognise, folds};

}  // namespace gyre::runtimes::hotspot
