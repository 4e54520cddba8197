// Depends on Go's own use of signals: SIGURG to preempt loops that make no calls, without which a
// garbage collection never ends, and SIGSEGV to turn a nil dereference into a panic.
package main

import (
	"fmt"
	"os/exec"
	"runtime"
	"sync"
)

var work = workInGo

//go:noinline
func workInGo(rounds int) uint64 {
	state := uint64(1)
	for i := 0; i < rounds; i++ {
		state = state*6364136223846793005 + 3
	}
	return state
}

func recoversFromNil(pointer *int) (recovered bool) {
	defer func() { recovered = recover() != nil }()
	return *pointer == 0
}

// Without cgo, Go makes its other threads by a bare clone, so the first needs work of its own.
func init() { runtime.LockOSThread() }

func main() {
	runtime.GOMAXPROCS(2)
	go func() {
		for {
		}
	}()

	var group sync.WaitGroup
	results := make([]uint64, 20)
	for i := range results {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			results[i] = work(20_000_000+i) % 1000
			runtime.GC()
		}(i)
	}
	fmt.Println(work(400_000_000) % 1000)
	group.Wait()
	child, err := exec.Command("echo", "child").Output()
	fmt.Println(results, recoversFromNil(nil), string(child), err)
}
