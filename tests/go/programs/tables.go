package main

import (
	"os"
	"reflect"
	"runtime"
	"strconv"
	"strings"
)

var loadAddress uintptr
var lines []string

// A line has a kind, an address counted from the start of the file, and then names, files and lines.
func describe(kind string, address uintptr, frames []runtime.Frame) {
	line := kind + "\t" + strconv.FormatUint(uint64(address-loadAddress), 10)
	for _, frame := range frames {
		line += "\t" + frame.Function + "\t" + frame.File + "\t" + strconv.Itoa(frame.Line)
	}
	lines = append(lines, line+"\n")
}

// Describes the function that calls this one, with what it was inlined into, innermost first.
//
//go:noinline
func site() {
	addresses := make([]uintptr, 10)
	callers := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses)])
	var frames []runtime.Frame
	for len(frames) == 0 || frames[len(frames)-1].Func == nil {
		frame, _ := callers.Next()
		frames = append(frames, frame)
	}
	describe("site", addresses[0]-1, frames)
}

type cart struct{ items int }

func (c *cart) weigh() { site() }

func (c *cart) subtotal() { c.weigh() }

//go:noinline
func (c *cart) total() {
	site()
	c.subtotal()
}

var weighByPointer = (*cart).weigh

func printTables() {
	maps, _ := os.ReadFile("/proc/self/maps")
	self, _ := os.Executable()
	for _, mapping := range strings.Split(string(maps), "\n") {
		if loadAddress == 0 && strings.HasSuffix(mapping, self) {
			start, _ := strconv.ParseUint(strings.Split(mapping, "-")[0], 16, 64)
			loadAddress = uintptr(start)
		}
	}
	new(cart).total()
	weighByPointer(new(cart))
	// For any address, the runtime tells the innermost function.
	for address := reflect.ValueOf(runtime.GC).Pointer(); runtime.FuncForPC(address) != nil; address += 101 {
		function := runtime.FuncForPC(address)
		if file, line := function.FileLine(address); line > 0 {
			describe("leaf", address, []runtime.Frame{{Function: function.Name(), File: file, Line: line}})
		}
	}
	os.Stdout.WriteString(strings.Join(lines, ""))
}
