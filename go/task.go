package warpline

// #include "bridge.h"
import "C"

import (
	"cmp"
	"math"
	"runtime"
	"runtime/cgo"
	"slices"
	"sync"
)

// A Task is work on data. It needs at least one of CPU, GPU and Kernel. With code for both sides and no Place, it
// runs on a device if there is one.
//
// A body fails its task by returning an error, by panicking or by [runtime.Goexit]. It runs on one of the library's
// threads, and must undo any [runtime.LockOSThread] before it ends. Go lets no such thread run before all packages
// are initialized, so an init function cannot submit a body.
type Task struct {
	// Name is for errors and traces. The default is the Kernel's.
	Name string
	// Args are the task's accesses. With a Kernel they are its arguments, in order, and may include scalars.
	Args []Arg
	// CPU is the body for a CPU, which is also the kernel on a simulated device. Tasks that its own goroutine submits
	// on this task's data come after it, and before whatever follows this task.
	CPU func(*CPU) error
	// GPU is the body for a GPU. It runs on the host with the device current, and only queues work.
	GPU func(*GPU) error
	// Kernel, in place of GPU, is launched once with Shape. That needs no call into Go, and so costs less.
	Kernel Kernel
	Shape  Shape
	Place  Place
	// Of the tasks that are ready, those of higher Priority start first.
	Priority int
}

// Submit hands a task to the runtime. It waits only if the window is full.
//
// An error means that the task was refused. A failure of the task itself comes back from a later read or wait, and
// spreads to the tasks that read what it writes.
func (rt *Runtime) Submit(task Task) error {
	hasKernel := task.Kernel.kernel != nil
	switch {
	case !hasKernel && task.CPU == nil && task.GPU == nil:
		return errorf(ErrInvalid, "a task needs CPU, GPU or Kernel")
	case hasKernel && task.GPU != nil:
		return errorf(ErrInvalid, "a task cannot have both GPU and Kernel")
	case !hasKernel && task.Shape != Shape{}:
		return errorf(ErrInvalid, "a task has a Shape and no Kernel")
	}
	name, err := cString(task.Name, "the task's name")
	if err = cmp.Or(err, task.Place.check()); err != nil {
		return err
	}
	s := newSubmission()
	defer submissions.Put(s)
	if hasKernel {
		err = s.addCall(task.Kernel, &task.Shape, task.Args)
	} else {
		err = s.addAccesses(task.Args)
	}
	if err != nil {
		return err
	}
	raw := C.warpline_go_task{
		has_cpu:  task.CPU != nil,
		has_gpu:  task.GPU != nil,
		place:    task.Place.number,
		priority: C.int(max(math.MinInt32, min(task.Priority, math.MaxInt32))),
	}
	if raw.has_cpu || raw.has_gpu {
		if err := checkCallbacksRun(); err != nil {
			return err
		}
		// The library releases it, even if it refuses the task.
		raw.context = C.uintptr_t(cgo.NewHandle(&bodies{task.CPU, task.GPU, slices.Clone(s.accesses)}))
	}
	err = s.submit(rt, raw, name)
	runtime.KeepAlive(task)
	return err
}

// Launch submits a task that is only a kernel, and so needs a GPU. It allocates nothing.
func (rt *Runtime) Launch(kernel Kernel, shape Shape, args ...Arg) error {
	s := newSubmission()
	defer submissions.Put(s)
	if err := s.addCall(kernel, &shape, args); err != nil {
		return err
	}
	err := s.submit(rt, C.warpline_go_task{}, nil)
	runtime.KeepAlive(kernel)
	runtime.KeepAlive(args)
	return err
}

// A submission is a task in the library's form. What C is to read must be on the heap, so these are reused. They
// have only the ids of handles, and keep none alive.
type submission struct {
	accesses []C.warpline_access
	call     *C.warpline_go_call
}

var submissions = sync.Pool{New: func() any { return &submission{call: new(C.warpline_go_call)} }}

func newSubmission() *submission {
	s := submissions.Get().(*submission)
	s.accesses, s.call.kernel.id, s.call.argument_count = s.accesses[:0], 0, 0
	return s
}

func (s *submission) add(arg Arg) int {
	access := C.warpline_access{data: C.warpline_data{arg.data.peek()}, mode: arg.mode}
	access.reduction.id = C.uint64_t(arg.bits)
	s.accesses = append(s.accesses, access)
	return len(s.accesses) - 1
}

func (s *submission) addAccesses(args []Arg) error {
	for i, arg := range args {
		if !arg.isAccess() {
			return errorf(ErrInvalid, "argument %d is not an access, and the task has no Kernel to take it", i)
		}
		s.add(arg)
	}
	return nil
}

func (s *submission) addCall(kernel Kernel, shape *Shape, args []Arg) error {
	return kernel.encode(s.call, shape, args, func(arg Arg) (int, error) { return s.add(arg), nil })
}

func (s *submission) submit(rt *Runtime, task C.warpline_go_task, name *C.char) error {
	var first *C.warpline_access
	if len(s.accesses) > 0 {
		first = &s.accesses[0]
	}
	return rt.use(func(raw C.warpline_runtime) C.warpline_status {
		return C.warpline_go_submit(raw, task, name, first, C.size_t(len(s.accesses)), s.call)
	})
}
