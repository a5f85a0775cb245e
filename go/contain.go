package warpline

import (
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
)

// A PanicError is the failure of a body that panicked.
type PanicError struct {
	// Value is what was passed to panic.
	Value any
	// Stack is the body's stack at the panic.
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprint("panic: ", e.Value) }

// Unwrap returns Value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// ErrGoexit is the failure of a body that called [runtime.Goexit], as testing's FailNow does. Each such body leaves
// a parked goroutine behind.
var ErrGoexit = errors.New("the body called runtime.Goexit")

// contain calls the user's code from a callback, and always returns, since nothing may unwind through the library.
//
// A panic can be recovered, but Goexit cannot, so f needs a goroutine of its own. It must also stay on this thread,
// by which the library knows the running body, the recording and the current device. A coroutine is both: iter.Pull
// hands it the locked thread. If it exited, Pull would pass the Goexit on to us, so its last deferred call
// yields instead, and is never resumed.
func contain(f func() error) (err error) {
	next, _ := iter.Pull(func(yield func(struct{}) bool) {
		isExiting := true
		defer func() {
			if isExiting {
				err = ErrGoexit
				yield(struct{}{})
			}
		}()
		err = recovering(f)
		isExiting = false
	})
	next()
	return err
}

func recovering(f func() error) (err error) {
	// Under GODEBUG=panicnil=1, recover cannot tell whether there was a panic.
	hasReturned := false
	defer func() {
		if !hasReturned {
			err = &PanicError{recover(), debug.Stack()}
		}
	}()
	err = f()
	hasReturned = true
	return err
}
