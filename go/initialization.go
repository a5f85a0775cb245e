package warpline

import (
	"runtime"
	"sync/atomic"
)

// Go holds up every call from a thread of C's until all packages are initialized, so waiting for one before that
// would hang. Only the stack tells.
var isInitialized atomic.Bool

// noteCallback is for one that has come from the library's own thread. It spares later calls the look at their stack.
func noteCallback() {
	if !isInitialized.Load() {
		isInitialized.Store(true)
	}
}

// checkCallbacksRun refuses work that needs callbacks, in the goroutine that is initializing a package.
func checkCallbacksRun() error {
	if isInitialized.Load() {
		return nil
	}
	callers := make([]uintptr, 64)
	count := runtime.Callers(0, callers)
	for ; count == len(callers); count = runtime.Callers(0, callers) {
		callers = make([]uintptr, 2*count)
	}
	for frames, more := runtime.CallersFrames(callers[:count]), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == "runtime.doInit1" {
			return errorf(ErrNotAllowed, "Warpline's threads cannot run Go code until all packages are initialized")
		}
	}
	return nil
}
