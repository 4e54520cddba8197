#include "profiler/formats/pprof/sample_types.h"

#include <algorithm>

#include "json/limits.h"
#include "platform/error.h"

namespace gyre::pprof {
namespace {

using Type = model::SampleType;

struct KnownUnit {
  std::string_view name;
  Type::Unit unit;
  double scale;
};

constexpr KnownUnit kKnownUnits[] = {
    {"nanosecond", Type::kNanoseconds, 1},
    {"ns", Type::kNanoseconds, 1},
    {"microsecond", Type::kNanoseconds, 1e3},
    {"us", Type::kNanoseconds, 1e3},
    {"millisecond", Type::kNanoseconds, 1e6},
    {"ms", Type::kNanoseconds, 1e6},
    {"second", Type::kNanoseconds, 1e9},
    {"s", Type::kNanoseconds, 1e9},
    {"byte", Type::kBytes, 1},
    {"kilobyte", Type::kBytes, 0x1p10},
    {"megabyte", Type::kBytes, 0x1p20},
    {"gigabyte", Type::kBytes, 0x1p30},
};

struct KnownType {
  std::string_view name;
  Type::Unit unit;
  Type::Role role;
};

constexpr KnownType kKnownTypes[] = {
    {"samples", Type::kCount, Type::kSamples},
    {"sample", Type::kCount, Type::kSamples},
    {"cpu", Type::kNanoseconds, Type::kCpuTime},
    {"cpu-time", Type::kNanoseconds, Type::kCpuTime},
    {"wall", Type::kNanoseconds, Type::kWallTime},
    {"wall-time", Type::kNanoseconds, Type::kWallTime},
    {"alloc_space", Type::kBytes, Type::kAllocatedBytes},
    {"alloc_objects", Type::kCount, Type::kAllocatedBlocks},
    {"inuse_space", Type::kBytes, Type::kLiveBytes},
    {"inuse_objects", Type::kCount, Type::kLiveBlocks},
};

// Any other unit, such as cycles, is a count.
KnownUnit unit_named(std::string_view name) {
  if (name.size() > 2 && name.ends_with('s')) name.remove_suffix(1);
  const auto* known = std::ranges::find(kKnownUnits, name, &KnownUnit::name);
  return known == std::end(kKnownUnits) ? KnownUnit{name, Type::kCount, 1} : *known;
}

}  // namespace

SampleTypes::SampleTypes(const Description& description, model::File& file)
    : file_(file), type_of_role_(Type::kLiveBlocks + 1, model::kNone) {
  if (description.types.empty()) throw Damage("it has no sample types");
  if (description.types.size() > json::kMaxSampleTypes)
    fail("{} has more sample types than the limit of {}", file.path, json::kMaxSampleTypes);
  file.default_type = description.types.size() - 1;
  for (uint32_t index = 0; index < description.types.size(); ++index) {
    const std::string_view name = description.types[index].name;
    const KnownUnit unit = unit_named(description.types[index].unit);
    Type& type = file.sample_types.emplace_back(Type{.name = std::string(name), .unit = unit.unit});
    scales_.push_back(unit.scale);
    const auto* known = std::ranges::find(kKnownTypes, name, &KnownType::name);
    if (known != std::end(kKnownTypes) && known->unit == unit.unit &&
        type_of_role_[known->role] == model::kNone) {
      type.role = known->role;
      type_of_role_[type.role] = index;
    }
    if (unit.unit == Type::kCount && first_count_ == model::kNone) first_count_ = index;
    if (!name.empty() && name == description.default_type) file.default_type = index;
  }
  const KnownUnit unit = unit_named(description.period_type.unit);
  const double period = std::max(description.period, 0.0) * unit.scale;
  if (unit.unit == Type::kNanoseconds) file.interval = period / 1e6;
  if (unit.unit == Type::kBytes) byte_period_ = period;
}

double SampleTypes::value_of(const Sample& sample, Type::Role role) const {
  const uint32_t type = type_of_role_[role];
  return type == model::kNone ? 0 : sample.values[type] * scales_[type];
}

// A block is sampled with a chance of 1 - exp(-size / period), and a period of 1 says that all were.
double SampleTypes::memory_picks(const Sample& sample, double blocks, double bytes) const {
  // gyre states that period too, for values that it has weighted. Its default is the best guess.
  constexpr double kGyresPeriod = 512 << 10;
  const bool is_gyres =
      byte_period_ == 1 && std::ranges::count(sample.labels, "process", &Sample::Label::key) > 0;
  const double period = is_gyres ? kGyresPeriod : byte_period_;
  if (period <= 1 || bytes <= 0) return 0;
  return blocks > 0 ? -blocks * std::expm1(-bytes / blocks / period) : bytes / period;
}

model::Amount SampleTypes::amount(const Sample& sample, uint32_t index, uint32_t stack) const {
  const Type& type = file_.sample_types[index];
  model::Amount amount{.stack = stack, .value = sample.values[index] * scales_[index]};
  if (type.role >= Type::kAllocatedBytes) {
    const bool is_live = type.role >= Type::kLiveBytes;
    amount.count = value_of(sample, is_live ? Type::kLiveBlocks : Type::kAllocatedBlocks);
    amount.picks = memory_picks(sample, amount.count,
                                value_of(sample, is_live ? Type::kLiveBytes : Type::kAllocatedBytes));
    return amount;
  }
  amount.count = value_of(sample, Type::kSamples);
  amount.picks =
      amount.count > 0 || first_count_ == model::kNone ? amount.count : sample.values[first_count_];
  if (amount.picks <= 0)
    amount.picks =
        type.unit == Type::kNanoseconds && file_.interval > 0 ? amount.value / 1e6 / file_.interval : 1;
  return amount;
}

}  // namespace gyre::pprof
