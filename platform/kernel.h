#pragma once

#include <optional>
#include <string>

namespace gyre {

// Why gyre's clocks would disturb a program on this kernel, if they would.
std::optional<std::string> why_clocks_do_harm();

}  // namespace gyre
