#pragma once

#include "profiler/collector/accounts/account_book.h"

namespace gyre::collector {

// Keeps the account of a process while one program runs in it. It books what the kernel counts for the
// process and for each thread, and learns the program's command line, title and exit status. It has to come
// after the process's ChannelSource.
std::shared_ptr<Source> make_account_source(SourceContext& context, std::shared_ptr<LiveProcess> process,
                                            AccountBook& book);

}  // namespace gyre::collector
