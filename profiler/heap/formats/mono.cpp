
#include <algorithm>
#include <bit>
#include <cctype>
#include <map>

#include "profiler/heap/formats/binary_input.h"
#include "profiler/heap/graph_builder.h"

namespace gyre::heap {
namespace {

// Generic classes that name each other could otherwise have names of any depth and length.
constexpr int kMaxNameDepth = 200;
constexpr size_t kMaxNameBytes = size_t{32} << 20;
constexpr size_t kMoreNameBytesPerClass = 1024;

class MonoReader {
 public:
  explicit MonoReader(BinaryInput& input) : input_(input) {}

  Graph read() {
    while (!input_.at_end()) read_chunk();
    check_counters();
    name_objects();
    add_roots();
    add_references();
    return builder_.finish();
  }

 private:
  struct Class {
    uint32_t nesting_class;
    uint64_t rank;
    uint64_t name_space;
    uint64_t name;
    std::vector<uint32_t> parameters = {};
    uint32_t full_name = kNone;
  };
  struct Reference {
    uint32_t owner;
    uint32_t target;
  };
  struct Root {
    uint64_t kind;
    uint32_t object;
  };
  using RecordReader = void (MonoReader::*)();

  uint32_t u32() { return input_.little_endian(4); }

  // A count of things that take at least a byte each.
  uint64_t count() {
    const uint64_t value = input_.leb128();
    if (input_.offset() + value > chunk_end_) overrun();
    return value;
  }

  [[noreturn]] void overrun() const {
    input_.reject(fmt::format("a record runs past the end of its chunk, at byte {}", chunk_end_));
  }

  static RecordReader reader_of(std::string_view id) {
    if (id == "CNTR") return &MonoReader::read_counter;
    if (id == "STBL") return &MonoReader::read_string;
    if (id == "TYPE") return &MonoReader::read_class;
    if (id == "OBJH") return &MonoReader::read_object;
    if (id == "REFS") return &MonoReader::read_references;
    if (id == "ROOT") return &MonoReader::read_roots;
    return &MonoReader::skip_byte;
  }

  void read_chunk() {
    const std::string id = input_.text(4);
    if (!std::ranges::all_of(id, [](unsigned char letter) { return std::isprint(letter) != 0; }))
      input_.reject(fmt::format("the name of the chunk before byte {} is not text", input_.offset()));
    const RecordReader read_record = reader_of(id);
    const uint64_t length = u32();
    chunk_end_ = input_.offset() + length;
    while (input_.offset() < chunk_end_) (this->*read_record)();
    if (input_.offset() != chunk_end_) overrun();
  }

  void skip_byte() { input_.byte(); }

  void read_counter() {
    const std::string name = input_.text(count());
    counters_[name] = std::bit_cast<double>(input_.little_endian(8));
  }

  void read_string() {
    const uint64_t index = input_.leb128();
    strings_[index] = input_.text(count());
  }

  void read_class() {
    const uint32_t id = u32();
    Class read{};
    u32();  // its element class
    read.nesting_class = u32();
    u32();  // its assembly
    read.rank = input_.leb128();
    input_.leb128();  // its kind
    read.name_space = input_.leb128();
    read.name = input_.leb128();
    for (uint64_t left = count(); left > 0; --left) read.parameters.push_back(u32());
    classes_[id] = std::move(read);
    ++class_records_;
  }

  // A node's name holds its class until all classes are known.
  void read_object() {
    const uint32_t id = u32();
    const uint32_t class_id = u32();
    const uint64_t size = input_.leb128();
    if (size > INT64_MAX - total_size_) input_.reject("its sizes add up to more than any memory");
    total_size_ += size;
    const uint32_t node = builder_.add_node(GraphBuilder::NodeType::kObject, class_id, size);
    builder_.graph().node_id[node] = id;
    if (!nodes_.try_emplace(id, node).second) input_.reject(fmt::format("object {} is there twice", id));
  }

  void read_references() {
    const uint32_t owner = u32();
    for (uint64_t left = count(); left > 0; --left) references_.push_back({owner, u32()});
  }

  void read_roots() {
    const uint64_t kind = input_.leb128();
    for (uint64_t left = count(); left > 0; --left) {
      u32();  // the root's own address
      roots_.push_back({kind, u32()});
    }
  }

  void check_counters() const {
    const auto version = counters_.find("snapshot/version");
    if (version == counters_.end()) input_.truncated("it has no snapshot/version counter");
    if (version->second != 1) input_.reject(fmt::format("its version is {}, not 1", version->second));
    check_counter("classes", class_records_);
    check_counter("objects", nodes_.size());
    check_counter("roots", roots_.size());
    check_counter("refs", references_.size());
  }

  void check_counter(const std::string& things, size_t found) const {
    const auto counter = counters_.find("snapshot/num-" + things);
    if (counter == counters_.end() || counter->second == static_cast<double>(found)) return;
    input_.reject(fmt::format("it counts {} {}, but has {}", counter->second, things, found));
  }

  template <class Map>
  auto& look_up(Map& map, typename Map::key_type key, const char* what) const {
    const auto found = map.find(key);
    if (found == map.end())
      input_.reject(fmt::format("{} {} is out of range: it is never defined", what, key));
    return found->second;
  }

  std::string_view full_name_text(uint32_t class_id, int depth) {
    const uint32_t name = full_name(class_id, depth);
    return builder_.graph().strings[name];
  }

  uint32_t full_name(uint32_t class_id, int depth) {
    Class& named = look_up(classes_, class_id, "class");
    if (named.full_name != kNone) return named.full_name;
    if (depth > kMaxNameDepth) input_.reject(fmt::format("class {} is nested in itself", class_id));
    std::string name;
    const auto append = [&](std::string_view part) {
      name_bytes_ += part.size();
      if (name_bytes_ > kMaxNameBytes + kMoreNameBytesPerClass * classes_.size()) {
        input_.reject("the names of its classes are too long");
      }
      name += part;
    };
    if (named.nesting_class != 0) {
      append(full_name_text(named.nesting_class, depth + 1));
      name += '.';
    }
    if (const std::string& space = look_up(strings_, named.name_space, "string"); !space.empty()) {
      append(space + '.');
    }
    append(look_up(strings_, named.name, "string"));
    for (size_t i = 0; i < named.parameters.size(); ++i) {
      name += i == 0 ? "<" : ", ";
      append(full_name_text(named.parameters[i], depth + 1));
    }
    if (!named.parameters.empty()) name += '>';
    if (named.rank > 0) name += "[]";
    return named.full_name = builder_.intern(name);
  }

  void name_objects() {
    Graph& graph = builder_.graph();
    graph.node_id[GraphBuilder::kRoot] = 0;
    for (const uint32_t node : Indices{1, graph.node_count()}) {
      graph.node_name[node] = full_name(graph.node_name[node], 0);
    }
  }

  void add_roots() {
    std::map<uint64_t, uint32_t> groups;
    uint32_t index = 0;
    for (const auto& [kind, object] : roots_) {
      if (object == 0) continue;
      const auto [group, added] = groups.try_emplace(kind);
      if (added) {
        group->second = builder_.add_group(GraphBuilder::kRoot, look_up(strings_, kind, "string"));
        builder_.graph().node_id[group->second] = unused_id();
      }
      builder_.add_edge(group->second, EdgeType::kElement, index++, look_up(nodes_, object, "object"));
    }
  }

  uint32_t unused_id() {
    while (nodes_.contains(++last_group_id_)) {
    }
    return last_group_id_;
  }

  void add_references() {
    std::vector<uint32_t> next_index(builder_.graph().node_count());
    for (; !references_.empty(); references_.pop_front()) {
      const auto [owner_id, target_id] = references_.front();
      const uint32_t owner = look_up(nodes_, owner_id, "object");
      const uint32_t index = next_index[owner]++;
      if (target_id != 0)
        builder_.add_edge(owner, EdgeType::kElement, index, look_up(nodes_, target_id, "object"));
    }
  }

  BinaryInput& input_;
  uint64_t chunk_end_ = 0;
  GraphBuilder builder_;
  std::map<std::string, double> counters_;
  absl::flat_hash_map<uint64_t, std::string> strings_{{0, ""}};
  absl::flat_hash_map<uint32_t, Class> classes_;
  absl::flat_hash_map<uint32_t, uint32_t> nodes_;  // by the file's own ids
  std::deque<Reference> references_;
  std::vector<Root> roots_;
  size_t class_records_ = 0;
  size_t name_bytes_ = 0;
  uint64_t total_size_ = 0;
  uint32_t last_group_id_ = 0;
};

}  // namespace

Graph read_mono_snapshot(BinaryInput& input) { return MonoReader(input).read(); }

}  // namespace gyre::heap
