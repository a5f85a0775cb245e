package warpline_test

import (
	"errors"
	"io/fs"
	"runtime"
	"strings"
	"testing"

	. "warpline"
)

var errOwn = &fs.PathError{Op: "open", Path: "a\x00b", Err: fs.ErrNotExist}

// The ways for a callback to fail, each with what errors.Is must find.
var endings = map[string]struct {
	end   func() error
	cause error
}{
	"error":  {func() error { return errOwn }, fs.ErrNotExist},
	"panic":  {func() error { panic(errOwn) }, fs.ErrNotExist},
	"Goexit": {func() error { runtime.Goexit(); return nil }, ErrGoexit},
}

func TestAnErrorAPanicOrGoexitInABodyFailsThatTaskAlone(t *testing.T) {
	onEach(t, everywhere, func(t *testing.T, rt *Runtime) {
		for name, ending := range endings {
			x, other, hasDeferred := must(Zeros[uint32](rt, 1)), must(Zeros[uint32](rt, 1)), false
			body := func() error {
				defer func() { hasDeferred = true }()
				return ending.end()
			}
			succeeds(t, rt.Submit(Task{
				Name: "doomed", Args: []Arg{x.Update()},
				CPU: func(*CPU) error { return body() },
				GPU: func(*GPU) error { return body() },
			}))
			succeeds(t, rt.Submit(step(x, 1)))
			succeeds(t, rt.Submit(step(other, 1)))

			for _, err := range []error{rt.Wait(), errorOf(x.Values())} {
				fails(t, err, ErrTaskFailed, "doomed")
				fails(t, err, ending.cause)
				if own := new(fs.PathError); name != "Goexit" && (!errors.As(err, &own) || own != errOwn) {
					t.Errorf("%s: %v is not the body's own error", name, err)
				}
			}
			holds(t, other, 1)
			if !hasDeferred {
				t.Errorf("%s skipped a deferred call", name)
			}
		}
	})
}

func TestAPanicKeepsItsValueAndItsStack(t *testing.T) {
	rt := newRuntime(t, "cpu")
	var nowhere *int
	succeeds(t, rt.Submit(Task{CPU: func(*CPU) error { *nowhere++; return nil }}))
	var panicked *PanicError
	var fault runtime.Error
	err := rt.Wait()
	if !errors.As(err, &panicked) || !errors.As(err, &fault) || !strings.Contains(string(panicked.Stack), t.Name()) {
		t.Errorf("%v: %+v", err, panicked)
	}
}

func TestAnErrorWhoseMessagePanicsStillFailsItsTask(t *testing.T) {
	rt := newRuntime(t, "cpu")
	succeeds(t, rt.Submit(Task{CPU: func(*CPU) error { return (*fs.PathError)(nil) }}))
	if err, ok := rt.Wait().(*Error); !ok || err.Code != ErrTaskFailed {
		t.Error(err)
	}
}

func TestAFailedRecordingLeavesTheThreadSubmittingAsUsual(t *testing.T) {
	rt := newRuntime(t, "sim:1")
	succeeds(t, RunOnDevice(rt.Devices()[0], func() error {
		for _, ending := range endings {
			x := must(Zeros[uint32](rt, 1))
			fails(t, errorOf(rt.Record(func() error { return errors.Join(rt.Submit(step(x, 5)), ending.end()) })), ending.cause)
			succeeds(t, rt.Submit(step(x, 1)))
			holds(t, x, 1)
		}
		return nil
	}))
}

func TestAPanicOrGoexitInAReductionFailsItsData(t *testing.T) {
	for _, name := range []string{"panic", "Goexit"} {
		rt := must(NewRuntime(Settings{Devices: "sim:2"}))
		x := must(NewData(rt, []int{1}))
		broken := must(NewReduction(0, func(int, int) int { endings[name].end(); return 0 }))
		for index := range 2 {
			succeeds(t, rt.Submit(Task{
				Args: []Arg{x.Reduce(broken)}, Place: OnDevice(index), CPU: func(*CPU) error { return nil },
			}))
		}
		fails(t, errorOf(x.Values()), endings[name].cause)
		rt.Close()
	}
}

func TestAWaitInsideABodyIsRefusedAndDoesNotHang(t *testing.T) {
	rt := newRuntime(t, "cpu")
	x, spare := must(Zeros[uint32](rt, 1)), must(Zeros[uint32](rt, 1))
	succeeds(t, rt.Submit(Task{Args: []Arg{x.Update()}, CPU: func(*CPU) error {
		for _, err := range []error{rt.Wait(), rt.Close(), errorOf(x.Values())} {
			fails(t, err, ErrNotAllowed)
		}
		return spare.Close()
	}}))
	succeeds(t, rt.Wait())
	succeeds(t, rt.Submit(step(x, 1)))
	holds(t, x, 1)
}

func TestUsingUndeclaredDataFailsTheTask(t *testing.T) {
	rt := newRuntime(t, "cpu")
	x, undeclared := must(Zeros[int](rt, 1)), must(Zeros[int](rt, 1))
	var kept *CPU
	succeeds(t, rt.Submit(Task{Args: []Arg{x.Update()}, CPU: func(cpu *CPU) error {
		kept = cpu
		x.In(cpu)[0] = undeclared.In(cpu)[0]
		return nil
	}}))
	fails(t, rt.Wait(), ErrInvalid, "not among the task's Args")
	if x.In(kept) != nil || x.In(nil) != nil || x.In(new(CPU)) != nil {
		t.Error("there are elements outside a body")
	}
}

func TestCloseReturnsAFailureThatNoWaitHas(t *testing.T) {
	rt := newRuntime(t, "cpu")
	succeeds(t, rt.Submit(Task{CPU: func(*CPU) error { return rt.Wait() }}))
	fails(t, rt.Close(), ErrTaskFailed)
	fails(t, rt.Wait(), ErrBadHandle)
}

func TestAThreadThatHeardOfAFailureCanEnd(t *testing.T) {
	rt := newRuntime(t, "cpu")
	for range 20 {
		succeeds(t, rt.Submit(Task{CPU: func(*CPU) error { return errOwn }}))
		fails(t, inGoroutines(1, func(int) error {
			// The thread ends with the goroutine.
			runtime.LockOSThread()
			return rt.Wait()
		}), errOwn)
	}
}

var duringInitialization = func() []error {
	rt := must(NewRuntime(Settings{Devices: "cpu"}))
	defer rt.Close()
	return []error{rt.Submit(Task{CPU: func(*CPU) error { return nil }}), errorOf(Upload(rt, [][]int{{1}}, Anywhere))}
}()

func TestCallbacksAreRefusedDuringInitializationAndDoNotHang(t *testing.T) {
	for _, err := range duringInitialization {
		fails(t, err, ErrNotAllowed, "initialized")
	}
}
