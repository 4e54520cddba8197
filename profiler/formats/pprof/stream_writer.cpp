#include "profiler/formats/pprof/stream_writer.h"

#include "profiler/formats/pprof/encoder.h"
#include "profiler/model/inherited_blocks.h"

namespace gyre::pprof {
namespace {

// The values of the samples, by thread and stack.
template <size_t kValues>
using Sums = absl::flat_hash_map<std::pair<uint32_t, uint32_t>, std::array<double, kValues>>;

// `add(thread, part, sums)` adds up one part of a thread.
template <size_t kValues, class Add>
void add_samples(model::Stream& stream, Encoder& encoder, Add add) {
  const model::Profile& profile = stream.profile();
  Sums<kValues> sums;
  while (stream.next_process()) {
    for (uint32_t thread = 0; thread < profile.threads.size(); ++thread) {
      stream.read(thread, [&](const model::Thread& part, bool stacks_end) {
        add(thread, part, sums);
        if (!stacks_end) return;
        encoder.use(profile);
        for (const auto& [key, values] : sums)
          encoder.add_sample(key.second, values, profile.threads[key.first]);
        sums.clear();
      });
    }
  }
}

}  // namespace

void write_cpu_profile(model::Stream& stream, const Sink& sink) {
  const model::File& file = stream.profile().files.front();
  Encoder encoder(sink);
  encoder.describe_time("cpu", file.interval);
  add_samples<2>(stream, encoder, [](uint32_t thread, const model::Thread& part, Sums<2>& sums) {
    part.spans.for_each([&](const model::Span& span) {
      if (span.cpu_ns <= 0) return;
      auto& [samples, cpu_ns] = sums[{thread, span.stack}];
      samples += span.samples;
      cpu_ns += span.cpu_ns;
    });
  });
  encoder.add_notes_and_losses(file);
  encoder.set_time(file.epoch + file.start, file.end - file.start);
  encoder.finish();
}

void add_live_blocks(model::Stream& stream, Encoder& encoder) {
  model::InheritedBlocks inherited;
  add_samples<4>(stream, encoder, [&](uint32_t /*thread*/, const model::Thread& part, Sums<4>& sums) {
    const model::Process& process = stream.profile().process(part);
    inherited.add_process(process);  // parents come before their children
    for (const model::Allocation& block : part.allocations) {
      if (block.address == 0 || !inherited.counts_for(process, block)) continue;
      std::array<double, 4>& values = sums[{block.thread, block.stack}];
      values[2] += block.blocks;
      values[3] += block.bytes;
    }
  });
}

}  // namespace gyre::pprof
