#include "profiler/cli/offline_page.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "platform/error.h"
#include "platform/io/output_file.h"
#include "platform/text.h"
#include "profiler/formats/formats.h"
#include "profiler/formats/read_profiles.h"
#include "profiler/report/html/html_report.h"
#include "profiler/view/browser.h"

namespace gyre::cli {
namespace {

void write_page_file(const std::string& profile_path, const std::vector<std::string>& source_directories,
                     const std::string& page) {
  model::Profile profile = read_profiles({profile_path});
  const report::Folding folding(profile, {});
  OutputFile file(page);
  report::write_html({profile, {}}, folding, {.source_directories = source_directories},
                     [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

}  // namespace

bool names_page(const std::string& path) {
  const Format* format = format_named_by(path);
  return format != nullptr && format->name == "html";
}

std::string recording_for_page(const std::string& page) { return page + ".json.gz"; }

std::string write_page_of_recording(const std::string& recording) {
  std::string page = recording.substr(0, extension_start(recording));
  if (!names_page(page)) page += ".html";  // the collector has added a number, to keep off another file
  write_page_file(recording, {}, page);
  return page;
}

std::string write_temporary_page(const std::string& profile,
                                 const std::vector<std::string>& source_directories) {
  constexpr std::string_view kExtension = ".html";
  const char* chosen = std::getenv("TMPDIR");
  const std::string directory = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string page = fmt::format("{}/gyre-XXXXXX{}", directory, kExtension);
  if (!UniqueFd(mkostemps(page.data(), kExtension.size(), O_CLOEXEC)))
    fail_errno("cannot make a file in {}", printable(directory));
  absl::Cleanup after_error = [&] { unlink(page.c_str()); };
  write_page_file(profile, source_directories, page);
  std::move(after_error).Cancel();
  return page;
}

void show_page(const std::string& page, bool opens_browser) {
  const std::string url = view::file_url(std::filesystem::absolute(page));
  fmt::print("The page is at\n  {}\n", url);
  if (!opens_browser || !view::open_in_browser(url) || view::is_over_ssh())
    fmt::print("If your browser is on another machine, copy that file there. It needs nothing else.\n");
  std::fflush(stdout);
}

}  // namespace gyre::cli
