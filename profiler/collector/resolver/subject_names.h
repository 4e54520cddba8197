#pragma once

#include "profiler/collector/history/wait_subject.h"

namespace gyre::collector {

struct NamedSubject {
  std::string name;
  WaitKind kind;
  bool is_idle;
};

// Reads symbols, and so may take long.
NamedSubject name_subject(const WaitSubject& subject);

}  // namespace gyre::collector
