// The tables that lead a report, which charge everything to the user's code.
#pragma once

#include "profiler/report/output/page.h"

namespace gyre::report {

struct RankedFunction {
  const model::Function* function;
  double self, total;
  uint32_t line;     // that with the most self, or else the most total; 0 if none is known
  bool is_stand_in;  // the profile has code of the user's, but this function's stacks have none

  // "server.cpp:55", or the library's name.
  std::string place() const { return model::place_in_code(*function, line, is_stand_in); }
};

// `weights` are of whole stacks, which are folded unless `folding` is null. The largest comes first.
std::vector<RankedFunction> rank_functions(const Profile& profile, std::vector<Weight> weights,
                                           const Folding* folding, bool by_total = false);

// "CPU time in your code, ..."
std::string own_title(const Folding& folding, std::string_view measure);

// Wall time in which threads were blocked, or waited for a CPU.
std::vector<Weight> weigh_waits(const Selection& selection);

void write_own_functions(Page& page, const Selection& selection, const Folding& folding, const Metric& metric,
                         bool by_total, size_t most_rows);
// By line, over all threads. Waits for work are left out.
void write_own_waits(Page& page, const Selection& selection, const Folding& folding, size_t most_rows);

}  // namespace gyre::report
