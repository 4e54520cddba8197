#pragma once

#include "profiler/formats/pprof/decoder.h"
#include "profiler/model/profile.h"

namespace gyre::pprof {

// What a sample's values mean. The format leaves that to convention, and most profilers follow Go's names.
class SampleTypes {
 public:
  // Sets the file's sample types, its default type and its interval.
  SampleTypes(const Description& description, model::File& file);

  model::Amount amount(const Sample& sample, uint32_t type, uint32_t stack) const;

 private:
  // Of the type that has this role, or 0.
  double value_of(const Sample& sample, model::SampleType::Role role) const;
  double memory_picks(const Sample& sample, double blocks, double bytes) const;

  const model::File& file_;
  std::vector<double> scales_;           // from each type's unit to the model's
  std::vector<uint32_t> type_of_role_;   // kNone if there is none
  uint32_t first_count_ = model::kNone;  // the type that counts the samples or events behind the others
  double byte_period_ = 0;
};

}  // namespace gyre::pprof
