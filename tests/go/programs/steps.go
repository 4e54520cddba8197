// Does the steps that its arguments name, in order. It builds with Go 1.16 and later.
//
//	tables   prints what Go's runtime says of the program's own code
//	ready    prints "ready", and waits for a line of input
//	job      spends 150, 200 and 250 ms of CPU time in first, second and third, on two threads
//	clock    spends 150 ms reading the time, which the vDSO gives
//	garbage  spends 400 ms in the allocator and the garbage collector, and grows stacks
//	system   spends 150 ms in calls that go to the thread's system stack
//	deep     spends 100 ms under 100 calls that take 100 KiB of stack
//	callback spends 150 ms in Go that C has called, and that makes Go move the stack
//	sleep    sleeps for 100 ms in a system call, and with cgo as long again in C
//
// With the arguments `forever WORK`, it does one of the small pieces of work in `pieces` again and again.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

var steps = map[string]func(){
	"tables": printTables, "ready": ready, "job": job, "clock": clock, "garbage": garbage,
	"system": system, "deep": deep, "sleep": sleep,
}

var pieces = map[string]func(){"read_clock": readClock, "read_stack": readStack, "fault": takeSignals}

// The steps run on the main thread.
func init() { runtime.LockOSThread() }

// With cgo, these two work in C.
var spinInThird = spin
var sleepInC = func() {}

// Fewer on arm64, which is tested under emulation.
var roundsAtOnce = map[bool]int{false: 2_000_000, true: 200_000}[runtime.GOARCH == "arm64"]

var sink uint64
var done = make(chan bool)

func threadMilliseconds() int64 {
	const threadClock = 3
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, threadClock, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano() / 1e6
}

//go:noinline
func repeatFor(milliseconds int64, work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for end := threadMilliseconds() + milliseconds; threadMilliseconds() < end; {
		work()
	}
}

// This has no frame, so a walk by frame pointers would miss its caller.
//
//go:noinline
func spin(rounds int) uint64 {
	state := uint64(rounds)
	for i := 0; i < rounds; i++ {
		state = state*6364136223846793005 + 3
	}
	return state
}

func inlinedInSecond() { sink += spin(roundsAtOnce) }

//go:noinline
func first() { sink += spin(roundsAtOnce) }

//go:noinline
func second() { inlinedInSecond() }

//go:noinline
func third() { sink += spinInThird(roundsAtOnce) }

//go:noinline
func otherThread() {
	repeatFor(200, second)
	done <- true
}

//go:noinline
func job() {
	go otherThread()
	repeatFor(150, first)
	<-done
	repeatFor(250, third)
}

//go:noinline
func readClock() {
	for i := 0; i < 5000; i++ {
		sink += uint64(time.Now().UnixNano())
	}
}

//go:noinline
func clock() { repeatFor(150, readClock) }

// The runtime does this on the thread's system stack.
//
//go:noinline
func readStack() {
	for i := 0; i < 1000; i++ {
		runtime.Callers(0, make([]uintptr, 1))
	}
}

//go:noinline
func system() { repeatFor(150, readStack) }

var kept [64][]*int

// The runtime gets a block this large on the thread's system stack.
//
//go:noinline
func allocate() {
	for i := range kept {
		kept[i] = make([]*int, 5000)
	}
}

//go:noinline
func descend(depth int, atBottom func()) byte {
	var ballast [1024]byte
	ballast[depth] = 1
	if depth == 0 {
		atBottom()
		return 0
	}
	return descend(depth-1, atBottom) + ballast[sink%1024]
}

//go:noinline
func garbage() {
	repeatFor(200, allocate)
	results := make(chan byte)
	for end := time.Now().Add(200 * time.Millisecond); time.Now().Before(end); <-results {
		go func() { results <- descend(100, func() {}) }()
	}
}

//go:noinline
func fault(pointer *uint64) {
	defer func() { recover() }()
	sink += *pointer
}

//go:noinline
func takeSignals() {
	for i := 0; i < 100; i++ {
		fault(nil)
	}
}

//go:noinline
func deep() { descend(100, func() { repeatFor(100, first) }) }

//go:noinline
func sleep() {
	for left := syscall.NsecToTimespec(100e6); syscall.Nanosleep(&left, &left) != nil; {
	}
	sleepInC()
}

func ready() {
	os.Stdout.WriteString("ready\n")
	os.Stdin.Read(make([]byte, 1))
}

//go:noinline
func forever(work func()) {
	work()
	os.Stdout.WriteString("again\n")
	for {
		work()
	}
}

func main() {
	if os.Args[1] == "forever" {
		forever(pieces[os.Args[2]])
	}
	for _, name := range os.Args[1:] {
		steps[name]()
	}
}
