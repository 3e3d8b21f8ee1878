// SPDX-License-Identifier: MIT

// After a line of input it computes, and then reads the clock, for which Go switches to the
// thread's own stack.
package main

import (
	"os"
	"time"
)

// It needs no frame, so frame pointers alone would miss its caller.
//
//go:noinline
func hot(x uint32) uint32 {
	for i := 0; i < 1000; i++ {
		x = x*x + 1
	}
	return x
}

func main() {
	os.Stdout.WriteString("ready\n")
	os.Stdin.Read(make([]byte, 1))
	for i := uint32(0); i < 60000; i++ {
		hot(i)
	}
	for i := 0; i < 2000000; i++ {
		time.Now()
	}
}
