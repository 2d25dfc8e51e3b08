// Goroutines that spin, so that each collection has to preempt them with a signal.
package main

import (
	"fmt"
	"runtime"
)

func depth(n int) int {
	if n == 0 {
		return 0
	}
	return depth(n-1) + 1
}

func main() {
	for i := 0; i < 2; i++ {
		go func() {
			for sum := 1; sum != 0; sum |= sum * 3 {
			}
		}()
	}
	for i := 0; i < 5; i++ {
		runtime.GC()
		fmt.Println(depth(1000 << i))
	}
}
