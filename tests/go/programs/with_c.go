package main

// unsigned long spin_in_c(long rounds);
// void call_go(void);
// void sleep_in_c(void);
import "C"
import "runtime"

var workInCallback = func() {}

//export calledFromC
func calledFromC() { workInCallback() }

//go:noinline
func callC() { C.call_go() }

//go:noinline
func callback() {
	workInCallback = func() {
		descend(100, func() {})
		runtime.GC()
		repeatFor(150, first)
	}
	callC()
}

func init() {
	spinInThird = func(rounds int) uint64 { return uint64(C.spin_in_c(C.long(rounds))) }
	sleepInC = func() { C.sleep_in_c() }
	steps["callback"] = callback
	pieces["call_c"] = callC
}
