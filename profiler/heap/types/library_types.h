#pragma once

#include "profiler/heap/types/type_table.h"

// What gyre knows of the types of libstdc++, libc++ and Rust's library beyond what their DWARF says.
namespace gyre::heap {

// The member of this name that is least deep in `type`, with its offset from the start of `type`.
std::optional<Member> find_member(const Type& type, std::string_view name);

// Empty unless `type` is a container, in a layout that is known.
std::optional<Container> as_container(TypeTable& table, Type& type);

// Gives an optional, a variant or a lazily initialised cell the cases that its union hides.
void add_cases(TypeTable& table, Type& type);

}  // namespace gyre::heap
