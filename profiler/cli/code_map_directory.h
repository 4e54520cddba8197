#pragma once

#include <string>

namespace gyre::cli {

// gyre cannot read .NET's frames, but .NET can write a jitdump file. If the program at `path` is one of
// .NET's and the user has not chosen otherwise, this sets the variables for that. Returns the new directory
// that the file goes to, which the caller must remove, or else nothing.
std::string ask_for_code_map(const std::string& path);

}  // namespace gyre::cli
