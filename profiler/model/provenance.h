// Whose code a frame is. That is judged only by what every profile holds (names, and the paths of sources and
// libraries), so a file gives the same answer on any machine.
#pragma once

#include <span>

#include "profiler/model/profile.h"

namespace gyre::model {

// From the farthest from the user to the nearest.
enum class Provenance : uint8_t {
  kHidden,         // by the user's wish
  kAnnotation,     // no code: a label, or a mark such as "[frames cut]"
  kSystem,         // the kernel, libc, and the standard libraries of compiled languages
  kUnnamed,        // a function of an installed package that has no symbol, and so tells less than its caller
  kPackage,        // an installed program or library, a crate or a Go module
  kInterpreter,    // the native code of python3 or node
  kScriptRuntime,  // the standard library of an interpreted language
  kScriptPackage,  // an installed package of such a language
  kOwn,
};

// `installations` are further directories that hold installed libraries, each with its last slash.
Provenance provenance_of(const Profile& profile, const Frame& frame,
                         std::span<const std::string> installations = {});
// For a function of a language's runtime that is in no profile yet.
bool is_own_script(std::string_view language, const Function& function);
// For a native function that is in no profile yet, and so has only the name of its library.
bool is_system_code(const Function& function);

// If `path` is part of an installation of Python, such as a conda environment: the directory of that
// installation's libraries, with its last slash. Otherwise empty.
std::string installation_of(std::string_view path);

// A static program has the C library inside it, and often no debug information for it, so only names tell it
// from the program's own code.
enum class LibcRole : uint8_t {
  kUnknown,
  kSelfContained,  // all that it calls is the C library's too
  kCallsBack,      // it may call the program, as qsort does
};
LibcRole libc_role_of(std::string_view function);

}  // namespace gyre::model
