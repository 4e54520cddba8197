#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>

#include "platform/text.h"
#include "profiler/heap/views/chain_view.h"

namespace gyre::heap {
namespace {

constexpr size_t kGrownClassesInText = 10;
constexpr size_t kClassesInJson = 1000;

struct Amount {
  int64_t bytes = 0;
  int64_t count = 0;

  Amount operator-(const Amount& other) const { return {bytes - other.bytes, count - other.count}; }
  auto operator<=>(const Amount&) const = default;  // by bytes first
};

Amount amount_of(const Graph& graph, std::span<const uint32_t> nodes) {
  Amount amount{0, static_cast<int64_t>(nodes.size())};
  for (const uint32_t node : nodes) amount.bytes += static_cast<int64_t>(graph.node_size[node]);
  return amount;
}

Amount amount_of(const ChainGroup& group) {
  return {static_cast<int64_t>(group.bytes), static_cast<int64_t>(group.count)};
}

Amount total_of(const Snapshot& snapshot) {
  Amount total;
  for (const uint32_t index : Indices{0, snapshot.classes.size()}) {
    const Amount own = amount_of(snapshot.graph, snapshot.classes.instances(index));
    total = {total.bytes + own.bytes, total.count + own.count};
  }
  return total;
}

struct Growth {
  std::string_view name;
  std::span<const uint32_t> old_instances;
  std::span<const uint32_t> new_instances;
  Amount before;
  Amount after;
  ChainGroup holder = {};
  Amount holder_growth = {};
};

std::vector<Growth> grown_classes(const Snapshot& before, const Snapshot& after) {
  absl::flat_hash_map<std::string, std::span<const uint32_t>> old_instances;
  for (const uint32_t index : Indices{0, before.classes.size()}) {
    old_instances[before.classes.name(index)] = before.classes.instances(index);
  }
  std::vector<Growth> grown;
  for (const uint32_t index : Indices{0, after.classes.size()}) {
    const auto old = old_instances[after.classes.name(index)];
    const auto now = after.classes.instances(index);
    const Growth growth{after.classes.name(index), old, now, amount_of(before.graph, old),
                        amount_of(after.graph, now)};
    if (growth.after.bytes > growth.before.bytes || growth.after.count > growth.before.count)
      grown.push_back(growth);
  }
  std::ranges::stable_sort(grown, std::greater(),
                           [](const Growth& each) { return each.after - each.before; });
  return grown;
}

// The shape of chain that grew most, which need not be the one that holds most.
void find_holder(Chains& old_chains, Chains& new_chains, Growth& growth) {
  absl::flat_hash_map<uint64_t, Amount> old_shapes;
  for (const ChainGroup& group : old_chains.merge(growth.old_instances))
    old_shapes[group.shape] = amount_of(group);
  for (const ChainGroup& group : new_chains.merge(growth.new_instances)) {
    const Amount change = amount_of(group) - old_shapes[group.shape];
    if (growth.holder.example != kNone && !(change > growth.holder_growth)) continue;
    growth.holder = group;
    growth.holder_growth = change;
  }
}

std::string change_text(const Amount& before, const Amount& after) {
  const Amount change = after - before;
  return fmt::format("{}{} ({} to {}), {:+} objects ({} to {})", change.bytes < 0 ? '-' : '+',
                     format_bytes(std::abs(change.bytes)), format_bytes(before.bytes),
                     format_bytes(after.bytes), change.count, before.count, after.count);
}

void add_change(json::ObjectWriter& json, const Amount& before, const Amount& after) {
  const auto add = [&](const Amount& amount) {
    json.integer("count", amount.count);
    json.integer("shallow", amount.bytes);
  };
  add(after - before);
  json.object("before", [&] { add(before); });
  json.object("after", [&] { add(after); });
}

}  // namespace

std::string diff_view(const Snapshot& before, const Snapshot& after, const ViewOptions& view) {
  std::vector<Growth> grown = grown_classes(before, after);
  const auto shown =
      std::span(grown).first(std::min(grown.size(), view.rows(kGrownClassesInText, kClassesInJson)));
  Chains old_chains(before.graph, before.classes, before.paths(), Chains::Sizes::kIgnored);
  Chains chains(after.graph, after.classes, after.paths(), Chains::Sizes::kIgnored);
  for (Growth& growth : shown) find_holder(old_chains, chains, growth);

  if (view.json) {
    json::ObjectWriter json;
    add_change(json, total_of(before), total_of(after));
    json.integer("grown", grown.size());
    json.objects("classes", shown, [&](const Growth& growth) {
      json.text("name", growth.name);
      add_change(json, growth.before, growth.after);
      json.object("chain", [&] { add_chain(json, after, chains, growth.holder); });
    });
    return json.finish() + "\n";
  }
  std::string text = fmt::format("In all: {}\n", change_text(total_of(before), total_of(after)));
  if (grown.empty()) text += "No class grew.\n";
  for (const Growth& growth : shown) {
    text += fmt::format("\n{}: {}\n  {:+} of them held like this:\n{}", printable(growth.name),
                        change_text(growth.before, growth.after), growth.holder_growth.count,
                        chain_text(after, chains, growth.holder));
  }
  if (shown.size() < grown.size())
    text += fmt::format("\n... and {} more; --top shows them\n", grown.size() - shown.size());
  return text;
}

}  // namespace gyre::heap
