package warpline

// #include "bridge.h"
import "C"

import (
	"runtime"
	"sync"
)

// C's allocator keeps freed memory for the thread that had it. A goroutine wanders among threads, so a call that
// allocates much would keep faulting in new pages, and leave an idle heap behind on each. Such calls share a thread.
var warmThread struct {
	inUse   sync.Mutex
	calls   chan func() error
	results chan error
}

// onWarmThread makes a call there, unless that would wait for another. In a callback it stays on this thread too,
// by which the library knows what is not allowed there.
func onWarmThread(call func() error) error {
	if bool(C.warpline_go_is_in_callback()) || !warmThread.inUse.TryLock() {
		return call()
	}
	defer warmThread.inUse.Unlock()
	if warmThread.calls == nil {
		warmThread.calls, warmThread.results = make(chan func() error), make(chan error)
		go func() {
			runtime.LockOSThread()
			for {
				warmThread.results <- (<-warmThread.calls)()
			}
		}()
	}
	warmThread.calls <- call
	return <-warmThread.results
}
