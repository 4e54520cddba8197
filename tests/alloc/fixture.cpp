#include "tests/alloc/fixture.h"

namespace gyre::test {

std::map<std::string, Figures> replay(const ProcessTrack& process) {
  std::map<std::string, Figures> figures;
  std::map<std::string, std::string> owners;  // by address
  double live = 0;
  double peak = 0;
  for (const Marker& marker : process.threads.front().markers) {
    if (marker.name != "Native allocation") continue;
    const double size = std::stod(marker.fields.at("size"));
    const std::string& address = marker.fields.at("memoryAddress");
    if (size > 0) {
      const std::string& function = owners[address] = marker.stack->leaf().name;
      figures[function].allocated += size;
      figures[function].blocks += std::stod(marker.fields.at("gyreCount"));
    }
    if (address == "0") continue;
    figures[owners.at(address)].live += size;
    if ((live += size) <= peak) continue;
    peak = live;
    for (auto& [function, its] : figures) its.at_peak = its.live;
  }
  return figures;
}

Counts reported(const std::string& metric, const Strings& arguments) {
  Strings command = {gyre_path(), "report", "-m", metric, "-f", "folded"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  Counts counts;
  for (const auto& [stack, value] : parse_folded(output_of(command)))
    counts[stack.substr(stack.rfind(';') + 1)] += value;
  return counts;
}

}  // namespace gyre::test
