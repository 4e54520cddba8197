#include "profiler/attach/remote_call/script.h"

#include "platform/signal_safe/clock.h"

namespace gyre::attach {
namespace {

template <class T>
void put(std::string& bytes, size_t offset, const T& value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

}  // namespace

Script::Script()
    : zero_(word_for(uint64_t{0})),
      unless_(zero_),
      mask_address_(word_for(uint64_t{0})),
      deadline_(reserve(sizeof(timespec))) {}

Script::Place Script::reserve(size_t size) {
  const Place place{data_.size()};
  data_.resize(place.offset + (size + 7) / 8 * 8);
  return place;
}

Script::Place Script::add_text(std::string_view text) {
  const Place place = reserve(text.size() + 1);
  text.copy(&data_[place.offset], text.size());
  return place;
}

void Script::point(Place holder, size_t offset, Place target) {
  put(data_, holder.offset + offset, target.offset);
  pointers_.push_back(holder.offset + offset);
}

Script::Word Script::word_for(Argument argument) {
  if (argument.kind_ == Argument::kWord) return {argument.value_};
  const Place place = reserve(sizeof(uint64_t));
  put(data_, place.offset, argument.value_);
  if (argument.kind_ == Argument::kPlace) pointers_.push_back(place.offset);
  return {place.offset};
}

Script::Word Script::call(Argument function, std::initializer_list<Argument> arguments) {
  const Word result = word_for(static_cast<uint64_t>(kSkipped));
  cpu::StubCall call{unless_.offset, word_for(function).offset, {}, result.offset};
  call.arguments.fill(zero_.offset);
  size_t count = 0;
  for (const Argument& argument : arguments) call.arguments.at(count++) = word_for(argument).offset;
  calls_.push_back(call);
  return result;
}

std::string Script::image(uint64_t address, uint64_t mask_address) const {
  constexpr int64_t kLongestWait = 4 * clock::kMillisecond;
  std::string image = data_;
  for (const size_t offset : pointers_) put(image, offset, address + get<uint64_t>(offset));
  put(image, mask_address_.offset, mask_address);
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  put(image, deadline_.offset, clock::to_timespec(clock::from_timespec(now) + kLongestWait));
  for (cpu::StubCall call : calls_) {
    for (uint64_t* word : {&call.unless, &call.function, &call.result}) *word += address;
    for (uint64_t& argument : call.arguments) argument += address;
    image.append(reinterpret_cast<const char*>(&call), sizeof call);
  }
  image.resize(size());
  return image;
}

}  // namespace gyre::attach
