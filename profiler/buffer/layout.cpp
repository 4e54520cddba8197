// A library and a collector of different builds can meet, so Invitation::kVersion must change whenever the
// layout or the meaning of what they share does. If an assertion here fails, raise the version, and then
// update the numbers.
#include "profiler/buffer/allocation_record.h"
#include "profiler/buffer/arrival.h"
#include "profiler/buffer/channel.h"
#include "profiler/buffer/label_stack.h"

namespace gyre::buffer {

static_assert(Invitation::kVersion == 7);
static_assert(sizeof(Invitation) == 104 && sizeof(Hello) == 80 && sizeof(LibraryOffer) == 24 &&
              sizeof(Arrival) == 144);
static_assert(Channel::size_for(0) == 7'864'320 && sizeof(ChannelHeader) == 528'000 &&
              sizeof(LabelStack) == 28712);
static_assert(offsetof(ChannelHeader, replies) == 32 && offsetof(ChannelHeader, notice) == 292);
static_assert(int(Tag::kFrameNumber) == 17 && int(EventKind::kDropPerf) == 20 &&
              int(MarkerKind::kJitNote) == 5);
static_assert(sizeof(AllocationHeader) == 192 && sizeof(SiteRow) == 64 && sizeof(FreedBlock) == 40);
static_assert(AllocationRecord::kFileBytes == 8'866'824'192);

}  // namespace gyre::buffer
