package warpline

// #include "bridge.h"
import "C"

import (
	"runtime"
	"sync"
	"unsafe"
)

// bodies is what the library keeps of a task, through a cgo.Handle.
type bodies struct {
	cpu      func(*CPU) error
	gpu      func(*GPU) error
	accesses []C.warpline_access
}

// A running body has a view for each access. Goroutines that it starts may look them up too.
type running struct {
	mutex    sync.Mutex
	accesses []C.warpline_access
	views    []C.warpline_view
	// Where the next search starts. Bodies tend to ask in order, and may have thousands of accesses.
	next    int
	ended   bool
	failure error
}

// run calls a body. A lookup that failed is its error, since whatever else went wrong may follow from that.
func (r *running) run(task *bodies, views *C.warpline_view, body func() error) error {
	r.accesses, r.views = task.accesses, unsafe.Slice(views, len(task.accesses))
	err := contain(body)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.ended = true
	if r.failure != nil {
		return r.failure
	}
	return err
}

var (
	errEnded      = errorf(ErrNotAllowed, "the body is not running")
	errUndeclared = errorf(ErrInvalid, "the body used data that is not among the task's Args")
)

// find gives the index of an access and its address. If there is none, the task fails.
func (r *running) find(data *handle) (int, unsafe.Pointer, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.ended {
		return 0, nil, errEnded
	}
	for range r.accesses {
		index := r.next
		r.next = (r.next + 1) % len(r.accesses)
		if r.accesses[index].data.id != data.peek() {
			continue
		}
		if r.views[index].rows == 0 {
			// The address of nothing may be a small number, which Go's runtime takes for a corrupt pointer.
			return index, nil, nil
		}
		return index, r.views[index].data, nil
	}
	r.failure = errUndeclared
	return 0, nil, errUndeclared
}

// CPU is what a CPU body gets, for [Data.In].
type CPU struct{ body running }

// In gives the elements to a CPU body. The slice is not Go's memory, and must not be used after the body has
// returned. If this handle is not among the task's Args, it is nil and the task fails.
func (d Data[T]) In(cpu *CPU) []T {
	if cpu == nil {
		return nil
	}
	_, first, _ := cpu.body.find(d.handle)
	if first == nil {
		return nil
	}
	return unsafe.Slice((*T)(first), d.length)
}

// GPU is what a GPU body gets. Only the body's own goroutine may call its methods.
type GPU struct{ body running }

// Pointer gives a GPU body the address of the elements on its device. If this handle is not among the task's Args,
// the task fails.
func (d Data[T]) Pointer(gpu *GPU) (unsafe.Pointer, error) {
	if err := gpu.checkRunning(); err != nil {
		return nil, err
	}
	_, first, err := gpu.body.find(d.handle)
	return first, err
}

// The library would take a stale GPU for that of whichever body its thread is running now.
func (g *GPU) checkRunning() error {
	if g == nil {
		return errEnded
	}
	g.body.mutex.Lock()
	defer g.body.mutex.Unlock()
	if g.body.ended {
		return errEnded
	}
	return nil
}

// Launch queues a kernel. Its accesses must be among the task's Args, and cannot write what the task only reads.
func (g *GPU) Launch(kernel Kernel, shape Shape, args ...Arg) error {
	if err := g.checkRunning(); err != nil {
		return err
	}
	s := newSubmission()
	defer submissions.Put(s)
	err := kernel.encode(s.call, &shape, args, func(arg Arg) (int, error) {
		index, _, err := g.body.find(arg.data)
		if err == nil && onlyReads(g.body.accesses[index].mode) && !onlyReads(arg.mode) {
			err = errorf(ErrInvalid, "kernel `%s` would change data that its task only reads", kernel.name)
		}
		return index, err
	})
	if err != nil {
		return err
	}
	err = check(func() C.warpline_status { return C.warpline_go_launch(s.call) })
	runtime.KeepAlive(kernel)
	return err
}

func onlyReads(mode C.warpline_mode) bool {
	return mode == C.WARPLINE_READ || mode == C.WARPLINE_READ_ONCE
}

// Stream is the task's cudaStream_t, for libraries and launches of your own. The task ends with the last work that
// the body queues on it. In a recording it is being captured, so do not wait for it.
func (g *GPU) Stream() (stream unsafe.Pointer, err error) {
	if err = g.checkRunning(); err == nil {
		err = check(func() C.warpline_status { return C.warpline_gpu_stream(&stream) })
	}
	return stream, err
}

// Workspace is scratch memory for the work that the body queues next. A later call may replace it.
func (g *GPU) Workspace(bytes int) (memory unsafe.Pointer, err error) {
	if bytes < 1 {
		return nil, errorf(ErrInvalid, "a workspace cannot have %d bytes", bytes)
	}
	if err = g.checkRunning(); err == nil {
		err = check(func() C.warpline_status { return C.warpline_gpu_workspace(C.size_t(bytes), &memory) })
	}
	return memory, err
}
