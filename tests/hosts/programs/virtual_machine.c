// Runs a guest under KVM. The kernel expires CPU timers inside KVM_RUN, so their signal fails it with EINTR,
// for which a small monitor that handles no signals is not prepared.
#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "host.h"

#ifdef __x86_64__
// In real mode: mov $0xffff, %cx; 1: loop 1b; hlt; jmp to the start.
static const unsigned char guest[] = {0xb9, 0xff, 0xff, 0xe2, 0xfe, 0xf4, 0xeb, 0xf8};

int main(void) {
  host_work(60 * MS);
  const int kvm = open("/dev/kvm", O_RDWR);
  const int machine = ioctl(kvm, KVM_CREATE_VM, 0);
  if (machine < 0) host_skip("KVM is missing or forbidden");
  char* memory = host_map_guarded(PAGE);
  memcpy(memory, guest, sizeof guest);
  const struct kvm_userspace_memory_region region = {.memory_size = PAGE,
                                                     .userspace_addr = (uintptr_t)memory};
  MUST(ioctl(machine, KVM_SET_USER_MEMORY_REGION, &region) == 0);
  const int cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
  const struct kvm_run* run = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, cpu, 0);
  struct kvm_sregs segments;
  MUST(run != MAP_FAILED && ioctl(cpu, KVM_GET_SREGS, &segments) == 0);
  segments.cs.base = segments.cs.selector = 0;
  MUST(ioctl(cpu, KVM_SET_SREGS, &segments) == 0 &&
       ioctl(cpu, KVM_SET_REGS, &(struct kvm_regs){.rflags = 2}) == 0);

  for (const clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) {
    CHECK(ioctl(cpu, KVM_RUN, 0) == 0, "KVM_RUN: %m");
    CHECK(run->exit_reason == KVM_EXIT_HLT, "the guest stopped for reason %u", run->exit_reason);
  }
  return host_ok();
}
#else
int main(void) {
  host_work(60 * MS);
  host_skip("its guest is x86 code");
}
#endif
