package main

// unsigned long spin_in_c(long rounds);
// void call_go(void);
// void sleep_in_c(void);
import "C"

var roundsInCallback = 1

//export calledFromC
func calledFromC() { sink += spin(roundsInCallback) }

//go:noinline
func callC() { C.call_go() }

//go:noinline
func callback() {
	roundsInCallback = 300_000
	repeatFor(200, callC)
}

func init() {
	spinInThird = func(rounds int) uint64 { return uint64(C.spin_in_c(C.long(rounds))) }
	sleepInC = func() { C.sleep_in_c() }
	steps["callback"] = callback
	pieces["call_c"] = callC
}
