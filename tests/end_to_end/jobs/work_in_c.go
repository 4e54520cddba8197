// With this file, the scheduler's threads are the C library's, and half of their work is in C.
package main

// __attribute__((noinline)) unsigned long work_in_c(long rounds) {
//   volatile unsigned long state = 1;
//   while (rounds-- > 0) state = state * 6364136223846793005UL + 5;
//   return state;
// }
import "C"

func init() {
	work = func(rounds int) uint64 { return workInGo(rounds/2) + uint64(C.work_in_c(C.long(rounds/2))) }
}
