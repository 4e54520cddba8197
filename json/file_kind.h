// Names the files that people mistake for a Gecko profile. Each answer completes "FILE is …".
#pragma once

#include <string_view>

namespace gyre::gecko {

// Empty if a file that begins with `head` may be a Gecko profile.
std::string_view kind_by_head(std::string_view head);

// Empty if a JSON object with this key may be one.
std::string_view kind_by_key(std::string_view key);

}  // namespace gyre::gecko
