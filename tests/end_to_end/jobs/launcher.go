// Runs a command with one variable changed, and waits for it or leaves at once.
//
// usage: launcher wait|leave NAME=VALUE COMMAND...
package main

import (
	"os"
	"os/exec"
	"strings"
)

func main() {
	command := exec.Command(os.Args[3], os.Args[4:]...)
	command.Env = append(os.Environ(), os.Args[2])
	// A launcher that sets the output itself passes on nothing else of gyre's.
	if strings.HasPrefix(os.Args[2], "GYRE_") {
		command.Env = []string{"LD_PRELOAD=" + os.Getenv("LD_PRELOAD"), os.Args[2]}
	}
	command.Stderr = os.Stderr
	if command.Start() != nil || (os.Args[1] == "wait" && command.Wait() != nil) {
		os.Exit(1)
	}
}
