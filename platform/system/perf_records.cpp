#include "platform/system/perf_records.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <ctime>

#include "platform/cpu/perf_registers.h"

namespace gyre::perf {
namespace {

// Takes a record's fields in order. The kernel aligns each to its size.
class Fields {
 public:
  explicit Fields(std::span<const char> record) : next_(record.data()) {}

  template <class Type>
  std::span<const Type> take(size_t count) {
    return {reinterpret_cast<const Type*>(std::exchange(next_, next_ + count * sizeof(Type))), count};
  }
  template <class Type>
  Type take() {
    return take<Type>(1).front();
  }
  std::string_view text() const { return next_; }

 private:
  const char* next_;
};

Record parse_sample(Fields fields, const perf_event_header& header) {
  Sample sample{};
  sample.is_in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
  sample.pid = fields.take<pid_t>();
  sample.tid = fields.take<pid_t>();
  fields.take<uint64_t>();  // the time
  sample.event = fields.take<uint64_t>();
  sample.cpu = fields.take<int32_t>(2).front();  // and padding
  // The chain begins with PERF_CONTEXT_USER and the sample's own address.
  const auto chain = fields.take<uint64_t>(fields.take<uint64_t>());
  sample.frame_pointers = chain.subspan(std::min<size_t>(chain.size(), 2));
  if (fields.take<uint64_t>() != PERF_SAMPLE_REGS_ABI_64) return {};
  sample.registers = cpu::from_perf(fields.take<uint64_t>(cpu::Registers::kCount));
  const auto room = fields.take<char>(fields.take<uint64_t>());
  if (!room.empty()) sample.stack = room.first(fields.take<uint64_t>());
  return sample;
}

NewCode parse_new_code(Fields fields) {
  NewCode code{fields.take<pid_t>(), {}};
  proc::Mapping& mapping = code.mapping;
  fields.take<pid_t>();  // the thread
  mapping.start = fields.take<uint64_t>();
  mapping.end = mapping.start + fields.take<uint64_t>();
  mapping.offset = fields.take<uint64_t>();
  const auto device = fields.take<uint32_t>(2);
  mapping.device = makedev(device[0], device[1]);
  mapping.inode = fields.take<uint64_t>(2).front();                        // and its generation
  mapping.readable = (fields.take<uint32_t>(2).front() & PROT_READ) != 0;  // and the flags
  mapping.executable = true;
  mapping.path = fields.text();
  return code;
}

}  // namespace

perf_event_attr common_attributes() {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_DUMMY;
  attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU;
  attributes.sample_id_all = attributes.use_clockid = attributes.exclude_kernel = attributes.exclude_hv = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  return attributes;
}

perf_event_attr sample_attributes(uint32_t stack_bytes) {
  perf_event_attr attributes = common_attributes();
  attributes.config = PERF_COUNT_SW_TASK_CLOCK;
  attributes.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.exclude_callchain_kernel = attributes.mmap = attributes.mmap2 = 1;
  attributes.sample_regs_user = cpu::kPerfRegisterMask;
  attributes.sample_stack_user = stack_bytes;
  return attributes;
}

// The thread, the time, the event and the CPU take a word each. They follow the header of a sample, and end
// every other record.
int64_t time_of(std::span<const char> record) {
  const bool is_sample = Fields(record).take<perf_event_header>().type == PERF_RECORD_SAMPLE;
  return Fields(is_sample ? record.subspan(sizeof(perf_event_header)) : record.last(4 * sizeof(uint64_t)))
      .take<int64_t>(2)
      .back();
}

Record parse(std::span<const char> record) {
  Fields fields(record);
  const auto header = fields.take<perf_event_header>();
  switch (header.type) {
    case PERF_RECORD_SAMPLE:
      return parse_sample(fields, header);
    case PERF_RECORD_MMAP2:
      return parse_new_code(fields);
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT: {
      const auto ids = fields.take<pid_t>(4);
      if (header.type == PERF_RECORD_EXIT) return Exit{ids[0], ids[2]};
      return Fork{ids[0], ids[2], ids[1], ids[3]};
    }
    case PERF_RECORD_READ:
      return FinalCpuTime{fields.take<pid_t>(), fields.take<pid_t>(), fields.take<int64_t>()};
    case PERF_RECORD_COMM:
      return Rename{fields.take<pid_t>(), fields.take<pid_t>(), fields.text(),
                    (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0};
    case PERF_RECORD_LOST:
      return Lost{fields.take<uint64_t>(2).back()};
    default:
      return {};
  }
}

}  // namespace gyre::perf
