#pragma once

#include <optional>
#include <string>

namespace gyre {

// Returns the reason if gyre's clocks would disturb a program on this kernel.
std::optional<std::string> why_clocks_do_harm();

}  // namespace gyre
