package warpline

// #include "bridge.h"
import "C"

import (
	"runtime"
	"sync/atomic"
)

// A handle owns one object of the library. A nil one is the null handle. The library never reuses an id, so a call
// that races with close gets an error from it.
type handle struct {
	id      C.uint64_t
	release func(C.uint64_t) C.warpline_status
	cleanup runtime.Cleanup
	closed  atomic.Bool
}

func newHandle(id C.uint64_t, release func(C.uint64_t) C.warpline_status) *handle {
	h := &handle{id: id, release: release}
	h.cleanup = runtime.AddCleanup(h, func(id C.uint64_t) { release(id) }, id)
	return h
}

// peek gives the id. The caller keeps h alive for as long as it uses that.
func (h *handle) peek() C.uint64_t {
	if h == nil {
		return 0
	}
	return h.id
}

// use makes one call with the id, during which the collector cannot release it.
func (h *handle) use(call func(id C.uint64_t) C.warpline_status) error {
	err := check(func() C.warpline_status { return call(h.peek()) })
	runtime.KeepAlive(h)
	return err
}

func (h *handle) close() error {
	if h == nil || h.closed.Swap(true) {
		return nil
	}
	h.cleanup.Stop()
	return h.use(h.release)
}
