// The small parts of a Gecko profile, which are read as whole JSON values. A field that is missing or
// has another type counts as null.
#pragma once

#include "json/allocator.h"
#include "profiler/formats/gecko/raw_profile.h"

namespace gyre::gecko {

RawMeta meta_from(const json::Value& meta);
std::vector<RawLibrary> libraries_from(const json::Value& libs);
std::vector<RawSource> sources_from(const json::Value& table);
// Only the counters that gyre writes. One with a row that makes no sense ends before that row.
std::vector<model::Counter> counters_from(const json::Value& list);
RawPayload payload_from(const json::Value& data, RawMembers& members);

}  // namespace gyre::gecko
