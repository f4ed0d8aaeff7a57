// A Go program that links C, and so loads preloaded libraries and makes its threads with pthread_create.
package main

import "C"

import (
	"fmt"
	"runtime"
	"syscall"
)

// Goroutines that lock their threads must each have a real one, which /proc lists.
func main() {
	const threads = 40
	ids := make(chan int)
	for i := 0; i < threads; i++ {
		go func() {
			runtime.LockOSThread()
			ids <- syscall.Gettid()
			select {}
		}()
	}
	for i := 0; i < threads; i++ {
		<-ids
	}
	var tasks syscall.Stat_t
	if syscall.Stat("/proc/self/task", &tasks) == nil && tasks.Nlink > threads {
		fmt.Println("native")
	}
}
