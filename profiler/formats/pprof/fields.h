#pragma once

#include <cstdint>

namespace gyre::pprof {

// The field numbers of profile.proto, a message a line.
// clang-format off
enum FieldNumber : uint8_t {
  kSampleType = 1, kSample, kMapping, kLocation, kFunction, kString, kTime = 9, kDuration, kPeriodType, kPeriod, kComment, kDefaultType,
  kTypeName = 1, kTypeUnit,
  kSampleLocations = 1, kSampleValues, kSampleLabel,
  kLabelKey = 1, kLabelText, kLabelNumber,
  kMappingId = 1, kMappingStart, kMappingLimit, kMappingOffset, kMappingFile, kMappingBuildId, kHasFunctions, kHasFiles, kHasLines, kHasInlines,
  kLocationId = 1, kLocationMapping, kLocationAddress, kLocationLine,
  kLineFunction = 1, kLineNumber,
  kFunctionId = 1, kFunctionName, kFunctionSystemName, kFunctionFile, kFunctionLine,
};
// clang-format on

}  // namespace gyre::pprof
