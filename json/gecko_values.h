// The small parts of a Gecko profile, which are read as whole JSON values. A field that is missing or
// has another type counts as null.
#pragma once

#include <rapidjson/fwd.h>

#include <optional>

#include "json/gecko_parser.h"

namespace gyre::gecko {

bool is_processed_format(const rapidjson::Value& meta);
RawMeta meta_from(const rapidjson::Value& meta);
std::vector<RawLibrary> libraries_from(const rapidjson::Value& libs);
std::vector<RawSource> sources_from(const rapidjson::Value& table);
// Nothing for data of which gyre uses no part.
std::optional<RawPayload> payload_from(const rapidjson::Value& data);

}  // namespace gyre::gecko
