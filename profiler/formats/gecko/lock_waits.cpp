#include "profiler/formats/gecko/lock_waits.h"

#include <algorithm>

namespace gyre::gecko {
namespace {

using Holder = model::LockWaitReader::Holder;

constexpr double kLongWaitMs = 5;

Holder main_holder(const model::LockWaitReader::Wait& wait) {
  std::map<std::pair<int32_t, std::string_view>, double> sums;
  std::pair<Holder, double> most;
  for (const auto& [holder, milliseconds] : wait.holders) {
    if (const double sum = sums[{holder.tid, holder.place}] += milliseconds; sum > most.second)
      most = {holder, sum};
  }
  return most.first;
}

}  // namespace

void read_holds(const RawThread& raw, TableMerger& tables, model::Thread& thread) {
  if (!raw.holds.has_rows) return;
  CheckedRows row(raw.holds, "gyreHolds");
  const int start_column = row.column("startTime");
  const int end_column = row.column("endTime");
  const int lock_column = row.column("lock");
  const int holder_column = row.column("holder");
  const int tid_column = row.column("tid");
  const int stack_column = row.column("stack");
  const int deadlock_column = row.optional_column("deadlock");
  const model::Spans::Packed& samples = thread.spans.packed;
  const auto text = [&](int column) {
    return tables.intern(raw.strings[row.index(row[column], raw.strings.size(), "string")]);
  };
  while (row.next()) {
    const double start = row.number(row[start_column], "start") + samples.time_offset;
    const double end = row.number(row[end_column], "end") + samples.time_offset;
    const double stack = row[stack_column];
    thread.holds.push_back(
        {.time = {start, std::max(start, end)},
         .lock = text(lock_column),
         .holder = text(holder_column),
         .holder_tid = static_cast<int32_t>(row.index(row[tid_column], INT32_MAX, "tid")),
         .stack = std::isnan(stack) ? model::kNone
                                    : samples.first_stack + row.index(stack, raw.stacks.rows.size(), "stack"),
         .is_deadlock = row[deadlock_column] == 1});
  }
}

void LockWaitWriter::read(const model::Profile& profile, const model::Thread& part) {
  has_holds_ |= !part.holds.empty();
  reader_.read(profile, part, [&](const model::LockWaitReader::Wait& wait) {
    if (wait.time.end - wait.time.start >= kLongWaitMs)
      long_waits_.push_back({wait.lock, {std::max(wait.time.start, 0.0), wait.time.end}, main_holder(wait)});
  });
}

void LockWaitWriter::write_markers(Writer& json, FrameTable& frames) const {
  constexpr int kIntervalPhase = 1;
  for (const LongWait& wait : long_waits_) {
    json.array([&] {
      json.value(frames.string("Lock wait"));
      json.value(milliseconds(wait.time.start));
      json.value(milliseconds(wait.time.end));
      json.value(kIntervalPhase);
      json.value(static_cast<int>(model::FrameKind::kWait));
      json.object([&] {
        const Holder& holder = wait.holder;
        json.member("type", kLockWaitMarker);
        json.member("lock", wait.lock);
        json.member("holder", holder.tid == 0 ? "unknown" : model::thread_title(holder.thread, holder.tid));
        if (!holder.place.empty()) json.member("holderIn", holder.place);
      });
    });
  }
}

void LockWaitWriter::write_holds(Writer& json, FrameTable& frames, model::Stream& stream) const {
  if (!has_holds_) return;
  json.key("gyreHolds").table({"startTime", "endTime", "lock", "holder", "tid", "stack", "deadlock"}, [&] {
    stream.read_again(model::Stream::kHolds, [&](const model::Thread& part) {
      for (const model::Hold& hold : part.holds) {
        json.row(milliseconds(hold.time.start), milliseconds(hold.time.end), frames.string(hold.lock),
                 frames.string(hold.holder), hold.holder_tid,
                 hold.stack == model::kNone ? std::nullopt : std::optional(hold.stack),
                 hold.is_deadlock ? 1 : 0);
      }
    });
  });
}

void LockWaitWriter::write_schema(Writer& json) {
  json.member("name", kLockWaitMarker);
  json.key("display").row("marker-chart", "marker-table");
  json.member("tableLabel", "{marker.data.lock}, held by {marker.data.holder}");
  json.member("chartLabel", "{marker.data.lock}");
  json.key("data").array([&] {
    for (const auto& [key, label] :
         {std::pair("lock", "Lock"), {"holder", "Held by"}, {"holderIn", "The holder was in"}}) {
      json.object([&, key = key, label = label] {
        json.member("key", key);
        json.member("label", label);
        json.member("format", "string");
      });
    }
  });
}

}  // namespace gyre::gecko
