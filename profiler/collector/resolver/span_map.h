#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace gyre::collector {

// Which of the program's spans (gyre_span_begin, gyre_frame) one thread had open, at each moment of a period.
//
// A "context" is a set of names of open spans, such as {request, query}. Stacks are lent only within one
// context. A "group" is a context that lasted long enough for statistics of its own, or else all the rest.
class SpanMap {
 public:
  struct Instance {
    std::string_view name;
    int64_t start;
    int64_t end;
  };
  // It lasts until the next one starts.
  struct Stretch {
    int64_t start;
    uint32_t context;
    uint32_t group;
  };

  SpanMap(std::span<const Instance> instances, int64_t from, int64_t to, int64_t least_time_of_group);

  // Times outside the period count as in its first or its last stretch.
  const Stretch& at(int64_t time) const;
  // When the stretch after that of `time` starts, or INT64_MAX.
  int64_t next_border(int64_t time) const;
  // The time in each group.
  const std::vector<int64_t>& lengths() const { return lengths_; }

 private:
  void form_groups(size_t contexts, int64_t to, int64_t least_time);

  std::vector<Stretch> stretches_;
  std::vector<int64_t> lengths_;
};

}  // namespace gyre::collector
