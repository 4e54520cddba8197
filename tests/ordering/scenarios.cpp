#include "tests/ordering/scenarios.h"

#include <memory>

#include "profiler/buffer/allocation_record.h"
#include "profiler/buffer/channel.h"
#include "profiler/runtimes/common/frame_cache.h"

namespace gyre::ordering {
namespace {

using buffer::BlockRow;
using buffer::ProfileEntry;
using buffer::Record;
using buffer::RecordKind;

template <size_t kWords>
struct Ring {
  buffer::RingHead head{};
  std::atomic<uint64_t> words[kWords] = {};
  buffer::RecordRing ring{head, words};
  buffer::RecordReader reader{ring};

  void write(uint32_t tid, uint64_t word) const {
    const ProfileEntry entry(word);
    ring.write(tid, RecordKind::kSample, {&entry, 1});
  }
};

// Threads 0 and 1 write records that are numbered from 1, and each record that is read is checked.
template <size_t kWords>
class NumberedRecords {
 public:
  void write(uint32_t tid) { ring_.write(tid, tid * kPerThread + ++written_[tid]); }

  void drain() {
    ring_.reader.drain([&](const Record& record) {
      const uint64_t number = record.body[0].word() - record.tid * kPerThread;
      require(record.tid < 2 && record.body.size() == 1 && number - 1 < kPerThread - 1, "a torn record");
      require(number > std::exchange(last_read_[record.tid % 2], number), "a record out of order");
      ++read_;
    });
  }

  // Call when the writers have ended.
  uint64_t count_lost() {
    drain();
    ring_.reader.give_up_on_holes();
    const uint64_t lost = ring_.reader.lost(RecordKind::kSample);
    require(read_ + lost == written_[0] + written_[1], "a wrong count of lost records");
    return lost;
  }

 private:
  static constexpr uint64_t kPerThread = 100;

  Ring<kWords> ring_;
  uint64_t written_[2] = {};
  uint64_t last_read_[2] = {};
  uint64_t read_ = 0;
};

void ring_with_two_writers() {
  NumberedRecords<16> records;
  const auto write_twice = [&] {
    records.write(0);
    records.write(0);
  };
  run_threads({write_twice, [&] { records.write(1); }, [&] { records.drain(); }});
  require(records.count_lost() == 0, "a lost record");
}

void ring_with_holes_retried() {
  NumberedRecords<16> records;
  const auto write_twice = [&] {
    records.write(0);
    records.write(0);
  };
  const auto drain_twice = [&] {
    records.drain();
    records.drain();
  };
  run_threads({write_twice, drain_twice});
  require(records.count_lost() == 0, "a lost record");
}

void ring_lapping_its_reader() {
  NumberedRecords<8> records;
  records.write(0);
  records.write(0);
  run_threads({[&] { records.write(0); }, [&] { records.drain(); }});
  require(records.count_lost() <= 1, "a record is lost that was not overwritten");
}

void ring_lapping_a_writer() {
  NumberedRecords<4> records;
  run_threads({[&] { records.write(0); }, [&] { records.write(1); }, [&] { records.drain(); }});
  records.count_lost();
}

// The new record's header is equal to the one that the first lap has left in its place.
void marker_on_second_lap() {
  Ring<8> main;
  Ring<16> store;
  std::atomic<uint32_t> epoch = 0;
  const buffer::ProfileBuffer buffer(main.ring, buffer::MarkerStore(store.ring, epoch));
  static buffer::MarkerStore::Scratch scratch;
  int64_t added = 0;
  int64_t found = 0;
  const auto add = [&] { buffer.add_marker(1, 0, {buffer::MarkerKind::kSpan, "span", {}, ++added}); };
  const auto drain = [&] {
    main.reader.drain([&](const Record& record) {
      buffer::Marker marker{};
      const auto status = buffer.find_marker(record.body[0], main.reader.position(), scratch, marker);
      require(status == buffer::MarkerStore::Status::kFound, "a record without its marker");
      require(marker.name == "span" && marker.start == ++found, "a wrong marker");
    });
  };
  add();
  add();
  drain();
  run_threads({add, drain});
  drain();
  require(found == added, "a lost marker");
}

// The ledger has room for one event, so the second takes the words of the first.
void ledger_reusing_words() {
  Ring<8> words;
  std::atomic<uint64_t> consumed = 0;
  const buffer::Ledger ledger(words.ring, consumed);
  uint64_t last_read = 0;
  bool is_accepted = false;
  const auto post = [&](uint64_t value) {
    return ledger.post({.kind = buffer::EventKind::kChildReaped, .time = 1, .value = value, .size = value});
  };
  const auto drain = [&] {
    ledger.drain(words.reader, [&](const buffer::Event& event) {
      require(event.value > last_read && event.size == event.value, "a wrong event");
      last_read = event.value;
    });
  };
  const auto post_once_drained = [&] {
    is_accepted = consumed.load(std::memory_order_relaxed) != 0 && post(2);
  };
  run_threads({[&] { post(1); }, drain, post_once_drained});
  // Otherwise the first writer has stalled for a lap, and may spoil the second event.
  const bool first_was_read = last_read == 1;
  drain();
  require(!first_was_read || !is_accepted || last_read == 2, "an accepted event is lost");
}

LoadedModule module_at(uintptr_t start) { return {.start = start, .end = start + 1}; }

void require_module(const buffer::ModuleTable& table, uint32_t id) {
  LoadedModule module;
  std::string_view path;
  require(table.find(id, module, path) && module.start == id && path[0] == '/', "an id without its module");
}

void module_table_growing() {
  const auto table = std::make_unique<buffer::ModuleTable>();
  const auto add = [&] {
    table->add(module_at(1), "/first");
    table->add(module_at(2), "/second");
  };
  const auto list = [&] {
    for (uint32_t id = 1; id <= table->size(); ++id) require_module(*table, id);
  };
  run_threads({add, list});
}

cpu::UnwindRule rule_of(uint16_t module) { return {.kind = cpu::UnwindRule::kFromSp, .module = module}; }

// One thread meets a module, another takes its id from the cache, and the collector looks that up.
void module_id_through_rule_cache() {
  const auto table = std::make_unique<buffer::ModuleTable>();
  RuleCache::Bucket bucket{};
  RuleCache cache({&bucket, 1});
  Ring<4> samples;
  const auto learn = [&] { cache.insert(1, rule_of(table->add(module_at(1), "/first"))); };
  const auto sample = [&] {
    if (const uint64_t bits = cache.find(1)) samples.write(1, std::bit_cast<cpu::UnwindRule>(bits).module);
  };
  const auto collect = [&] {
    samples.reader.drain([&](const Record& record) { require_module(*table, record.body[0].word()); });
  };
  run_threads({learn, sample, collect});
}

void rule_cache_with_two_writers() {
  RuleCache::Bucket bucket{};
  RuleCache cache({&bucket, 1});
  const auto find = [&] {
    const uint64_t bits = cache.find(1);
    require(bits == 0 || bits == std::bit_cast<uint64_t>(rule_of(1)), "the rule of another address");
  };
  run_threads({[&] { cache.insert(1, rule_of(1)); }, [&] { cache.insert(2, rule_of(2)); }, find});
  find();
}

void function_id_through_frame_cache() {
  const auto table = std::make_unique<buffer::FunctionTable>();
  const auto cache = std::make_unique<runtimes::FrameCache>();
  buffer::FunctionRow::Bytes bytes;
  const std::string_view row = buffer::FunctionRow::pack(1, {"name", "file", 1}, bytes);
  const auto learn = [&] { cache->add(1, {*table->add(row), 2, 3}); };
  const auto use = [&] {
    if (const auto value = cache->find(1))
      require(value->line == 2 && value->extra == 3 && table->find(value->function) == row, "a wrong frame");
  };
  run_threads({learn, use});
}

// All these blocks have the same address, as when an allocator reuses the one that was just freed.
BlockRow::Block block_numbered(uint32_t number) { return {16, number, number, number, number}; }

void require_one_block(const std::optional<BlockRow::Block>& block) {
  require(!block || (block->size == block->site && block->time == block->site && block->tid == block->site),
          "a mix of two blocks");
}

void block_row_refilled_by_another_thread() {
  BlockRow row{};
  row.fill(block_numbered(1));
  std::atomic<bool> is_vacant = false;  // stands for the list of vacant rows
  const auto free = [&] {
    row.clear();
    is_vacant.store(true, std::memory_order_release);
  };
  const auto allocate = [&] {
    if (is_vacant.load(std::memory_order_acquire)) row.fill(block_numbered(2));
  };
  const auto read_twice = [&] {
    require_one_block(row.read());
    require_one_block(row.read());
  };
  run_threads({free, allocate, read_twice});
}

// The collector reads the rows and then the log, and must find a block in one of them.
void block_moving_to_log() {
  BlockRow row{};
  row.fill(block_numbered(1));
  Ring<4> log;
  const auto free_and_allocate = [&] {
    log.write(1, 1);
    row.clear();
    row.fill(block_numbered(2));
  };
  const auto capture = [&] {
    const auto block = row.read();
    bool is_found = block && block->time == 1;
    log.reader.drain([&](const Record&) { is_found = true; });
    require(is_found, "a block is in neither place");
  };
  run_threads({free_and_allocate, capture});
}

// The collector's side is that of AllocationReader::read_turnover.
void site_totals_and_their_flag() {
  buffer::AllocationHeader header{};
  buffer::Tally totals{};
  header.has_new_unlogged = true;
  bool has_seen_all = false;
  const auto free = [&] {
    totals.add(1, 1);
    header.note_unlogged();
  };
  const auto collect = [&] {
    header.has_new_unlogged = false;
    const uint64_t bytes = totals.bytes;
    has_seen_all = totals.blocks == 1 && bytes == 1;
  };
  run_threads({free, collect});
  require(has_seen_all || header.has_new_unlogged, "totals that nothing announces");
}

constexpr Scenario kScenarios[] = {
    {"RingWithTwoWriters", ring_with_two_writers},
    {"RingWithHolesRetried", ring_with_holes_retried},
    {"RingLappingItsReader", ring_lapping_its_reader},
    {"RingLappingAWriter", ring_lapping_a_writer},
    {"MarkerOnSecondLap", marker_on_second_lap},
    {"LedgerReusingWords", ledger_reusing_words},
    {"ModuleTableGrowing", module_table_growing},
    {"ModuleIdThroughRuleCache", module_id_through_rule_cache},
    {"RuleCacheWithTwoWriters", rule_cache_with_two_writers},
    {"FunctionIdThroughFrameCache", function_id_through_frame_cache},
    {"BlockRowRefilledByAnotherThread", block_row_refilled_by_another_thread},
    {"BlockMovingToLog", block_moving_to_log},
    {"SiteTotalsAndTheirFlag", site_totals_and_their_flag},
};

}  // namespace

std::span<const Scenario> scenarios() { return kScenarios; }

}  // namespace gyre::ordering
