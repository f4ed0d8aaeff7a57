// The workloads in Go, with the same command line as the C ones. `echo PORT` serves until it is killed.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"net"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	bufferSize         = 512   // as in tools/programs/echo-server
	warmedPerGoroutine = 40000 // bytes, as in programs/crowd.c
)

func team(size int, body func(member int)) {
	var group sync.WaitGroup
	for member := range size {
		group.Add(1)
		go func() {
			defer group.Done()
			body(member)
		}()
	}
	group.Wait()
}

func handOver(count int) {
	ping, pong := make(chan struct{}), make(chan struct{})
	go func() {
		for range ping {
			pong <- struct{}{}
		}
	}()
	for range (count + 1) / 2 {
		ping <- struct{}{}
		<-pong
	}
	close(ping)
}

func createJoin(count int) {
	var group sync.WaitGroup
	for range count {
		group.Add(1)
		go group.Done()
		group.Wait()
	}
}

func mutex(count int) {
	var lock sync.Mutex
	total := 0
	team(64, func(int) {
		for range count / 64 {
			lock.Lock()
			total++
			lock.Unlock()
		}
	})
}

func queue(count int) {
	items := make(chan int, 16)
	team(16, func(member int) {
		for range count / 8 {
			if member%2 == 0 {
				items <- 1
			} else {
				<-items
			}
		}
	})
}

func yield(count int) {
	team(8, func(int) {
		for range count / 8 {
			runtime.Gosched()
		}
	})
}

func lateness(milliseconds int) float64 {
	var finished atomic.Bool
	for range 16 {
		go func() {
			for !finished.Load() {
			}
		}()
	}
	var late []time.Duration
	for start := time.Now(); time.Since(start) < time.Duration(milliseconds)*time.Millisecond; {
		before := time.Now()
		time.Sleep(time.Millisecond)
		late = append(late, time.Since(before)-time.Millisecond)
	}
	finished.Store(true)
	slices.Sort(late)
	return float64(late[len(late)*99/100].Microseconds())
}

// Goroutines have no kernel state, so resident memory and page tables are their whole cost.
func memoryKB() (total float64) {
	status := must(os.ReadFile("/proc/self/status"))
	for _, field := range regexp.MustCompile(`Vm(?:RSS|PTE):\s*(\d+)`).FindAllSubmatch(status, -1) {
		total += must(strconv.ParseFloat(string(field[1]), 64))
	}
	return total
}

// Pages that have lain unused are slow to touch in a virtual machine. The other sides are spared that too.
func warmFreeMemory(size int) {
	memory := must(syscall.Mmap(-1, 0, size*warmedPerGoroutine, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANONYMOUS|syscall.MAP_POPULATE))
	must(0, syscall.Munmap(memory))
}

func coldStart(size int) float64 {
	warmFreeMemory(size)
	var started sync.WaitGroup
	never := make(chan struct{})
	memory, start := memoryKB(), time.Now()
	started.Add(size)
	for range size {
		go func() {
			started.Done()
			<-never
		}()
	}
	started.Wait()
	elapsed := time.Since(start)
	fmt.Fprintf(os.Stderr, "memory=%.3f\n", (memoryKB()-memory)/float64(size))
	return float64(elapsed) / float64(size)
}

func serve(client net.Conn) {
	defer client.Close()
	buffer := make([]byte, bufferSize)
	for {
		size, err := client.Read(buffer)
		if err != nil {
			return
		}
		if _, err := client.Write(buffer[:size]); err != nil {
			return
		}
	}
}

func echo(port int) float64 {
	// The other servers do not pay for keep-alive probes or Multipath TCP, which Go turns on by default.
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener := must(config.Listen(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", port)))
	for {
		go serve(must(listener.Accept()))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func timed(repeat func(count int)) func(int) float64 {
	return func(count int) float64 {
		length := "170ms"
		if count > 0 {
			length = fmt.Sprint(count, "x")
		}
		testing.Init()
		must(0, flag.Set("test.benchtime", length))
		result := testing.Benchmark(func(b *testing.B) { repeat(b.N) })
		return float64(result.T) / float64(result.N)
	}
}

var workloads = map[string]struct {
	measure     func(size int) float64
	defaultSize int
}{
	"condvar":     {timed(handOver), 0},
	"create-join": {timed(createJoin), 0},
	"mutex":       {timed(mutex), 0},
	"queue":       {timed(queue), 0},
	"yield":       {timed(yield), 0},
	"lateness":    {lateness, 1000},
	"cold-start":  {coldStart, 30000},
	"echo":        {echo, 7000},
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 || workloads[os.Args[1]].measure == nil {
		log.Fatal("usage: go-peer NAME [N], where NAME is one of ", slices.Sorted(maps.Keys(workloads)))
	}
	workload := workloads[os.Args[1]]
	size := workload.defaultSize
	if len(os.Args) > 2 {
		size = must(strconv.Atoi(os.Args[2]))
	}
	fmt.Printf("%.3f\n", workload.measure(size))
}
