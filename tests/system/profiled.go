// SPDX-License-Identifier: MIT

// After a line of input it reads the clock, for which Go switches to the thread's own stack.
package main

import (
	"os"
	"time"
)

func main() {
	os.Stdout.WriteString("ready\n")
	os.Stdin.Read(make([]byte, 1))
	for i := 0; i < 2000000; i++ {
		time.Now()
	}
}
