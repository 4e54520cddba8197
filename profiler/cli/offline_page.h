// The HTML report, for the commands other than `gyre report` that end in one.
#pragma once

#include <string>
#include <vector>

namespace gyre::cli {

bool names_page(const std::string& path);

// The collector cannot write a page, which needs the whole profile in memory. So a recording to "report.html"
// is made as "report.html.json.gz", and that stays beside the page.
std::string recording_for_page(const std::string& page);
// Returns the page's path.
std::string write_page_of_recording(const std::string& recording);

// Returns the path of a new page in the temporary directory. It has to outlive gyre, for the browser to read.
std::string write_temporary_page(const std::string& profile,
                                 const std::vector<std::string>& source_directories);

// Opens the page in a browser, or says how to.
void show_page(const std::string& page, bool opens_browser);

}  // namespace gyre::cli
