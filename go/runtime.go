package warpline

// #include "bridge.h"
import "C"

import (
	"cmp"
	"errors"
	"math"
	"runtime"
	"slices"
)

// Settings configure a [Runtime]. Zero is the default of each field.
type Settings struct {
	// Devices is "auto", "cpu", "cuda", "cuda:0,1" or "sim:N". The default, "auto", uses any GPUs that there are.
	Devices string
	// Threads is the most CPU bodies that run at once. The default is one for each core.
	Threads int
	// DeviceMemory is the bytes that data may take on each device. The default is 90% of what is free.
	DeviceMemory int
	// Window is how many tasks may be unfinished before a submitter waits. The default is 8,192.
	Window int
	// WindowBytes is the same for the bytes of closed data that tasks keep alive. The default is 96 MiB.
	WindowBytes int
	// Deterministic makes a program that submits from one goroutine give the same bits in every run.
	Deterministic bool
	// Trace records for [Runtime.WriteTrace].
	Trace bool
}

// A Place is where work runs. The zero value is [Anywhere].
type Place struct{ number C.warpline_place }

var (
	// Anywhere lets the runtime choose.
	Anywhere = Place{C.WARPLINE_ANYWHERE}
	// OnCPU is the runtime's worker threads.
	OnCPU = Place{C.WARPLINE_ON_CPU}
)

// OnDevice is the device with this index in [Runtime.Devices].
func OnDevice(index int) Place {
	if index < 0 || index >= math.MaxInt32 {
		return nowhere
	}
	return Place{C.warpline_place(index + 1)}
}

// nowhere stands for an index whose number could pass for another place's.
var nowhere = Place{math.MinInt32}

func (p Place) check() error {
	if p == nowhere {
		return errorf(ErrInvalid, "the index given to OnDevice is negative or too large")
	}
	return nil
}

// A Runtime runs tasks.
type Runtime struct {
	owner   *handle
	devices []Device
}

func releaseRuntime(id C.uint64_t) C.warpline_status {
	return C.warpline_runtime_release(C.warpline_runtime{id})
}

// NewRuntime makes a runtime.
func NewRuntime(settings Settings) (*Runtime, error) {
	if min(settings.Threads, settings.DeviceMemory, settings.Window, settings.WindowBytes) < 0 {
		return nil, errorf(ErrInvalid, "a setting is negative in %+v", settings)
	}
	devices, err := cString(cmp.Or(settings.Devices, "auto"), "the name of the devices")
	if err != nil {
		return nil, err
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(devices)
	given := C.warpline_settings{
		devices:       devices,
		threads:       C.size_t(settings.Threads),
		device_memory: C.size_t(settings.DeviceMemory),
		window:        C.size_t(settings.Window),
		window_bytes:  C.size_t(settings.WindowBytes),
		deterministic: C.bool(settings.Deterministic),
		trace:         C.bool(settings.Trace),
	}
	var made C.warpline_runtime
	if err := check(func() C.warpline_status { return C.warpline_runtime_create(&given, &made) }); err != nil {
		return nil, err
	}
	rt := &Runtime{owner: newHandle(made.id, releaseRuntime)}
	err = rt.use(func(raw C.warpline_runtime) C.warpline_status {
		var count C.size_t
		status := C.warpline_runtime_device_count(raw, &count)
		rt.devices = make([]Device, count)
		for i := C.size_t(0); i < count && status == C.WARPLINE_OK; i++ {
			status = C.warpline_runtime_device(raw, i, (*C.warpline_device)(&rt.devices[i]))
		}
		return status
	})
	if err != nil {
		return nil, errors.Join(err, rt.Close())
	}
	return rt, nil
}

func (rt *Runtime) handle() *handle {
	if rt == nil {
		return nil
	}
	return rt.owner
}

func (rt *Runtime) use(call func(C.warpline_runtime) C.warpline_status) error {
	return rt.handle().use(func(id C.uint64_t) C.warpline_status { return call(C.warpline_runtime{id}) })
}

// Devices lists the runtime's devices. The CPU is none of them.
func (rt *Runtime) Devices() []Device {
	if rt == nil {
		return nil
	}
	return slices.Clone(rt.devices)
}

// Wait waits until no task is left. It returns the failure of the earliest task that failed, unless another call
// has returned that already.
func (rt *Runtime) Wait() error {
	return rt.use(func(raw C.warpline_runtime) C.warpline_status { return C.warpline_wait(raw) })
}

// Close is [Runtime.Wait], after which the runtime takes no more tasks. Its data can still be read, and its threads
// end once that and its graphs are closed too. In a body it gives [ErrNotAllowed], and closes nothing.
func (rt *Runtime) Close() error {
	if h := rt.handle(); h == nil || h.closed.Load() {
		return nil
	}
	err := rt.Wait()
	// Not errors.Is, which would also find the code in a failed body's own error.
	if failure, ok := err.(*Error); ok {
		switch failure.Code {
		case ErrNotAllowed:
			return err
		case ErrBadHandle:
			// Another goroutine has just closed it.
			return nil
		}
	}
	return cmp.Or(err, rt.owner.close())
}

// Counter gives a count so far, over all devices: "tasks", "launches", "kernels", "contexts_created",
// "streams_created", "events_recorded", "stream_waits", "device_allocations", "copies", "bytes_to_device",
// "bytes_to_host", "bytes_from_peers", "evictions" or "peak_device_bytes".
func (rt *Runtime) Counter(name string) (uint64, error) {
	text, err := cString(name, "the counter's name")
	if err != nil {
		return 0, err
	}
	var count C.uint64_t
	err = rt.use(func(raw C.warpline_runtime) C.warpline_status { return C.warpline_counter(raw, text, &count) })
	return uint64(count), err
}

// WriteTrace waits until no task is left, and writes what happened since the last call: a timeline for Perfetto,
// and the task graph for Graphviz. Either path may be empty. It needs [Settings.Trace].
func (rt *Runtime) WriteTrace(perfettoPath, dotPath string) error {
	perfetto, perfettoErr := cString(perfettoPath, "the timeline's path")
	dot, dotErr := cString(dotPath, "the graph's path")
	if err := cmp.Or(perfettoErr, dotErr); err != nil {
		return err
	}
	return rt.use(func(raw C.warpline_runtime) C.warpline_status { return C.warpline_write_trace(raw, perfetto, dot) })
}
