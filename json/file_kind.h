// Names the files that people mistake for a Gecko profile. Each answer completes "FILE is …".
#pragma once

#include <string_view>

namespace gyre::gecko {

// Empty if a file that begins with `head` may be a Gecko profile.
std::string_view kind_by_head(std::string_view head);

// Empty if a JSON object with this key, in a file that begins with `head`, may be one.
std::string_view kind_by_key(std::string_view key, std::string_view head);

// As kind_by_key, but only for V8's CPU and sampling heap profiles, which share keys with its heap snapshots.
std::string_view kind_of_v8_profile(std::string_view key, std::string_view head);

}  // namespace gyre::gecko
