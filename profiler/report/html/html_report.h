// The HTML report: one file that holds a profile, and the script in browser/ that shows it.
//
// The script adds up the samples for whatever range, threads and metric the reader picks. All that takes
// judgement is decided here, by the code of the other reports: what a metric counts, which code is the user's
// own, and who held a lock. No name from the profile is ever part of the page's markup, since its data is
// base64.
#pragma once

#include "profiler/report/selection/selection.h"

namespace gyre::report {

struct HtmlOptions {
  std::optional<Metric> metric = {};  // the one that the page opens with
  bool inverted = false;
  bool embeds_sources = true;
  std::vector<std::string> source_directories = {};
};

// `selection` has whole stacks: the page switches between those and the folded ones.
void write_html(const Selection& selection, const Folding& folding, const HtmlOptions& options,
                const Sink& sink);

}  // namespace gyre::report
