#pragma once

#include <string>

#include "platform/unique_fd.h"

namespace gyre::symbols {

// Fetches a debug file from the servers in DEBUGINFOD_URLS, or from their cache. Does nothing unless
// that variable is set. Someone is waiting for a profile, so the time for all downloads together is
// bounded, and after a server has kept silent for some seconds, only the cache is used.
UniqueFd fetch_debug_file(const std::string& build_id);

// Whether a download was wanted, but debuginfod-find is not installed.
bool lacks_debuginfod_client();

}  // namespace gyre::symbols
