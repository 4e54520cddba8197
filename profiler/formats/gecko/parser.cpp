#include "profiler/formats/gecko/parser.h"

#include <charconv>
#include <cmath>
#include <utility>

#include "json/document.h"
#include "json/file_kind.h"
#include "profiler/formats/gecko/columns.h"
#include "profiler/formats/gecko/values.h"

namespace gyre::gecko {
namespace {

using model::PackedTable;

constexpr const char* kNotRead = ", not a profile that gyre reads";

// gyre writes a frame's address as a hex string. No other string in a row means anything here.
double cell_from(std::string_view text) {
  uint64_t address = 0;
  if (!text.starts_with("0x")) return PackedTable::kOther;
  const auto result = std::from_chars(text.data() + 2, text.data() + text.size(), address, 16);
  return result.ec == std::errc() ? static_cast<double>(address) : PackedTable::kOther;
}

// Streams the tables, builds the few small values that gyre needs as documents, and skips the rest.
class Parser : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Parser> {
 public:
  explicit Parser(json::JsonInput& input) : input_(input) {}
  std::deque<RawProcess> take_processes() { return std::move(processes_); }

  bool Null() { return place() == kCaptured ? capture_.Null() : scalar(kNull); }
  bool Bool(bool value) { return place() == kCaptured ? capture_.Bool(value) : scalar(value ? 1 : 0); }
  bool Int(int value) { return Int64(value); }
  bool Uint(unsigned value) { return Uint64(value); }
  bool Int64(int64_t value) { return place() == kCaptured ? capture_.Int64(value) : scalar(value); }
  bool Uint64(uint64_t value) { return place() == kCaptured ? capture_.Uint64(value) : scalar(value); }
  bool Double(double value) { return place() == kCaptured ? capture_.Double(value) : scalar(value); }
  bool StartObject() { return enter(object_place()) != kCaptured || capture_.StartObject(); }
  bool StartArray() { return enter(list_place()) != kCaptured || capture_.StartArray(); }
  bool EndObject(unsigned count) { return (place() != kCaptured || capture_.EndObject(count)) && leave(); }
  bool EndArray(unsigned count) { return (place() != kCaptured || capture_.EndArray(count)) && leave(); }

  bool Key(const char* text, unsigned size, bool /*copy*/) {
    if (place() == kCaptured) return capture_.Key(text, size, true);
    key_.assign(text, size);
    return true;
  }

  bool String(const char* text, unsigned size, bool /*copy*/) {
    const std::string_view value(text, size);
    if (place() == kCaptured) return capture_.String(text, size, true);
    if (place() == kStrings) {
      thread().strings.add(value);
    } else if (place() == kThread) {
      thread().fields[key_] = value;
    } else if (place() == kTable && key_ == "weightType") {
      table_->weight_type = value;
    } else if (place() == kProcess && key_ == "libs") {
      process().libraries = libraries_from(json::Value(text, size));
    } else if (place() == kThreads) {
      parse_embedded_process(text);
    } else {
      scalar(cell_from(value));
    }
    return true;
  }

 private:
  enum Place : uint8_t {
    kProcesses,
    kProcess,
    kThreads,
    kThread,
    kStrings,
    kTable,
    kSchema,
    kRows,
    kRow,
    kColumn,
    kCaptured,
    kSkipped
  };

  Place place() const { return places_.back(); }
  RawProcess& process() { return *open_processes_.back(); }
  RawThread& thread() { return *thread_; }
  // A list with an object or null for each marker is a column of the processed format.
  bool is_in_marker_data() { return place() == kRows && table_ == &thread().markers; }

  static void add_cell(PackedTable& column, double value) {
    column.add(value);
    column.end_row();
  }

  bool scalar(double value) {
    if (place() == kRow) {
      table_->rows.add(value);
    } else if (place() == kColumn) {
      add_cell(*column_, value);
    } else if (is_in_marker_data()) {
      add_cell(columns_.column("data"), kNull);
    } else if (place() == kTable && key_ == "length") {
      columns_.set_length(value);
    } else if (place() == kSchema) {
      table_->schema[key_] = value;
    } else if (place() == kThread) {
      if (!std::isnan(value)) thread().fields[key_] = fmt::format("{}", value);
    } else {
      other_value();
    }
    return true;
  }

  // Takes note of a value that is not what its place should hold, and returns the place of its contents.
  Place other_value() {
    if (place() == kRow) table_->rows.add(PackedTable::kOther);
    if (place() == kColumn) add_cell(*column_, PackedTable::kOther);
    if (place() == kRows) table_->flaw = RawTable::kRowIsNoList;
    if (place() == kStrings) input_.reject("the stringTable holds a value that is no string");
    if (place() == kThreads || place() == kProcesses) input_.reject("a thread or a process is not an object");
    return place() == kCaptured ? kCaptured : kSkipped;
  }

  Place object_place() {
    if (place() == kProcesses) {
      open_processes_.push_back(&processes_.emplace_back());
      return kProcess;
    }
    // A recording of Firefox's DevTools has the Gecko profile under this key.
    if (places_.size() == 2 && key_ == "profile" && !process().has_threads) {
      open_processes_.push_back(&process());
      return kProcess;
    }
    if (place() == kThreads) {
      thread_ = &process().threads.emplace_back();
      return kThread;
    }
    if (place() == kProcess && key_ == "shared") {
      thread_ = &process().shared.emplace();
      return kThread;
    }
    if (place() == kThread) return select_table() ? kTable : kSkipped;
    if (place() == kTable && key_ == "schema") return kSchema;
    if (place() == kProcess && (key_ == "meta" || key_ == "sources")) return kCaptured;
    if (is_in_marker_data() || (place() == kRow && table_ == &thread().markers)) return kCaptured;
    return other_value();
  }

  Place list_place() {
    if (place() == kRows) return kRow;
    if (place() == kTable && key_ == "data") {
      table_->has_rows = true;
      return kRows;
    }
    if (place() == kTable && Columns::is_needed(key_)) {
      column_ = &columns_.column(key_);
      return kColumn;
    }
    if (place() == kThread && (key_ == "stringTable" || key_ == "stringArray")) return kStrings;
    if (place() == kThread && key_ == "libs") return kCaptured;
    if (place() == kProcess && key_ == "threads") {
      process().has_threads = true;
      return kThreads;
    }
    if (place() == kProcess && key_ == "processes") return kProcesses;
    if (place() == kProcess && (key_ == "libs" || key_ == "counters")) return kCaptured;
    return other_value();
  }

  bool select_table() {
    table_ = nullptr;
    if (key_ == "samples") table_ = &thread().samples;
    if (key_ == "markers") table_ = &thread().markers;
    if (key_ == "gyreHolds") table_ = &thread().holds;
    if (key_ == "stackTable") table_ = &thread().stacks;
    if (key_ == "frameTable") table_ = &thread().frames;
    for (const char* name : {"funcTable", "resourceTable", "sources", "nativeAllocations", "jsAllocations"}) {
      if (key_ == name) table_ = &thread().processed_tables[key_];
    }
    return table_ != nullptr;
  }

  Place enter(Place inner) { return places_.emplace_back(inner); }

  bool leave() {
    const Place left = place();
    places_.pop_back();
    if (left == kRow) table_->rows.end_row();
    if (left == kTable) columns_.move_into(*table_);
    if (left == kThread && place() == kThreads && !thread().samples.has_rows)
      input_.reject("a thread has no samples data");
    if (left == kProcess) leave_process();
    if (left == kCaptured && place() != kCaptured) finish_capture();
    return true;
  }

  // A child with no threads is dropped at once, since it takes far more memory than its text.
  void leave_process() {
    if (processes_.size() > 1 && &process() == &processes_.back() && process().threads.empty())
      processes_.pop_back();
    open_processes_.pop_back();
  }

  // Returns its index. Most markers' data has nothing but a type, and those of one type share a payload.
  uint32_t keep_payload() {
    RawThread& raw = thread();
    const auto type = capture_.MemberCount() == 1 ? capture_.FindMember("type") : capture_.MemberEnd();
    if (type != capture_.MemberEnd() && type->value.IsString()) {
      const auto [known, is_new] =
          raw.bare_payloads.try_emplace(type->value.GetString(), raw.payloads.size());
      if (!is_new) return known->second;
    }
    raw.payloads.push_back(payload_from(capture_, raw.members));
    return raw.payloads.size() - 1;
  }

  void finish_capture() {
    auto already_sent = [](json::Document&) { return true; };
    capture_.Populate(already_sent);
    if (place() == kRow || place() == kRows) {
      const double index = keep_payload();
      place() == kRow ? table_->rows.add(index) : add_cell(columns_.column("data"), index);
    } else if (key_ == "counters") {
      process().counters = counters_from(capture_);
    } else if (key_ == "libs") {
      (place() == kThread ? thread().libraries : process().libraries) = libraries_from(capture_);
    } else if (key_ == "sources") {
      process().sources = sources_from(capture_);
    } else {
      process().meta = meta_from(capture_);
    }
    capture_.SetNull();
    allocator_.Clear();
  }

  // Before version 5, another process was a string of JSON among the threads.
  void parse_embedded_process(const char* text) {
    if (std::exchange(in_embedded_process_, true)) input_.reject("a thread is not an object");
    rapidjson::StringStream stream(text);
    enter(kProcesses);
    if (json::Reader().Parse<rapidjson::kParseIterativeFlag>(stream, *this).IsError()) {
      input_.reject("a thread is not an object");
    }
    leave();
    in_embedded_process_ = false;
  }

  json::JsonInput& input_;
  std::deque<RawProcess> processes_;
  std::vector<RawProcess*> open_processes_;
  std::vector<Place> places_{kProcesses};
  std::string key_;
  RawThread* thread_ = nullptr;
  RawTable* table_ = nullptr;
  Columns columns_;
  PackedTable* column_ = nullptr;
  bool in_embedded_process_ = false;
  std::array<uint64_t, 1024> pool_{};  // enough for a marker's data
  json::PoolAllocator allocator_{pool_.data(), sizeof pool_};
  json::Document capture_{&allocator_};
};

}  // namespace

std::deque<RawProcess> parse_profile(json::JsonInput& input, const json::Value* document) {
  Parser parser(input);
  if (document != nullptr) {
    document->Accept(parser);
  } else {
    refuse_other_kinds(input, kNotRead);
    input.parse(parser);
  }
  std::deque<RawProcess> processes = parser.take_processes();
  RawProcess& first = processes.front();
  // The first version of the processed format has no number.
  if (std::isnan(first.meta.processed_version) && !first.threads.empty() &&
      first.threads.front().table("funcTable") != nullptr)
    first.meta.processed_version = 0;
  if (std::isnan(first.meta.version) && std::isnan(first.meta.processed_version))
    fail("{} is JSON with no number at meta.version{}", input.name(), kNotRead);
  if (!first.has_threads) fail("{} is JSON with no list of threads{}", input.name(), kNotRead);
  return processes;
}

}  // namespace gyre::gecko
