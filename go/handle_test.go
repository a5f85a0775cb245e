package warpline_test

import (
	"errors"
	"runtime"
	"testing"
	"time"
	"unsafe"
	"weak"

	. "warpline"
)

type handles struct {
	rt         *Runtime
	data       Data[uint32]
	slice      DeviceSlice[uint32]
	kernel     Kernel
	graph      Graph
	reduction  Reduction[uint32]
	collection Collection[uint32]
}

func (h handles) close() error {
	return errors.Join(h.rt.Close(), h.data.Close(), h.slice.Free(), h.kernel.Close(), h.graph.Close(),
		h.reduction.Close(), h.collection.Close())
}

func (h handles) areRefused(t *testing.T) {
	rt, nothing, one := newRuntime(t, "sim:1"), func(*CPU) error { return nil }, []uint32{1}
	x := must(Zeros[uint32](rt, 1))
	for _, err := range []error{
		h.rt.Wait(), h.rt.Submit(Task{CPU: nothing}), errorOf(Zeros[int](h.rt, 1)), errorOf(NewData(h.rt, one)),
		errorOf(h.rt.Counter("tasks")), errorOf(h.rt.Record(func() error { return nil })), h.rt.WriteTrace("", ""),
		errorOf(Upload(h.rt, [][]uint32{one}, Anywhere)),

		errorOf(h.data.Values()), h.data.CopyFrom(one), errorOf(h.data.Slice(0, 1)), errorOf(h.data.Chunks(1)),
		rt.Submit(Task{CPU: nothing, Args: []Arg{h.data.Read()}}), Download(rt, []Data[uint32]{h.data}),

		h.slice.CopyFrom(one), h.slice.CopyTo(one), errorOf(h.slice.Pointer()), errorOf(h.slice.Slice(0, 1)),
		h.slice.ToMontgomery(BN254Scalar), must(Alloc[uint32](rt.Devices()[0], 1)).CopyFromDevice(h.slice),

		rt.Launch(h.kernel, Threads(1), x.Update(), Uint32(1)),
		h.graph.Replay(1), h.graph.ReplayWhile(x, 1),
		rt.Submit(Task{CPU: nothing, Args: []Arg{x.Reduce(h.reduction)}}),
		errorOf(h.collection.At(0)),
	} {
		fails(t, err, ErrBadHandle)
	}
}

func TestNilAndZeroHandlesAreErrorsAndClosingThemDoesNothing(t *testing.T) {
	for _, zero := range []handles{{}, {rt: new(Runtime)}} {
		zero.areRefused(t)
		succeeds(t, zero.close())
	}
	for _, gpu := range []*GPU{nil, new(GPU)} {
		fails(t, errorOf(gpu.Stream()), ErrNotAllowed)
		fails(t, gpu.Launch(stepKernel, Threads(1), Address(nil), Uint32(1)), ErrNotAllowed)
	}
}

func TestClosedHandlesAreErrorsAndClosingThemTwiceDoesNothing(t *testing.T) {
	rt := newRuntime(t, "sim:1")
	x := must(Zeros[uint32](rt, 1))
	all := handles{
		rt, x, must(Alloc[uint32](must(SimulateDevice()), 1)), must(KernelFromSource("step", stepSource)),
		must(rt.Record(func() error { return rt.Submit(step(x, 1)) })),
		must(NewReduction(0, func(a, b uint32) uint32 { return a | b })),
		must(Upload(rt, [][]uint32{{1}}, Anywhere)),
	}
	succeeds(t, inGoroutines(4, func(int) error { return all.close() }))
	all.areRefused(t)
	succeeds(t, all.close())
}

func TestTasksInFlightOutliveTheCollectorAndTheirHandles(t *testing.T) {
	onEach(t, everywhere, func(t *testing.T, rt *Runtime) {
		const tasks = 300
		whole, gate := must(Zeros[uint32](rt, 1)), make(chan struct{})
		succeeds(t, rt.Submit(Task{Args: []Arg{whole.Update()}, Place: OnCPU, CPU: func(*CPU) error {
			<-gate
			return nil
		}}))
		for by := range uint32(tasks) {
			// Only the task has this part and this kernel.
			part := must(whole.Slice(0, 1))
			task := step(part, by)
			if by%100 == 0 {
				task.Kernel = must(KernelFromSource("step", stepSource))
			}
			succeeds(t, rt.Submit(task))
			if by%2 == 0 {
				succeeds(t, part.Close())
			}
		}
		runtime.GC()
		runtime.GC()

		finished := make(chan error)
		go func() { finished <- rt.Wait() }()
		close(gate)
		for {
			select {
			case err := <-finished:
				succeeds(t, err)
				holds(t, whole, stepped(0, tasks))
				return
			default:
				runtime.GC()
			}
		}
	})
}

// eventually collects until something has been released. The test's own time limit ends it otherwise.
func eventually(isReleased func() bool) {
	for !isReleased() {
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
}

func TestWhatABodyCapturesIsReleasedWhetherItRanOrWasRefused(t *testing.T) {
	rt := newRuntime(t, "cpu")
	for _, place := range []Place{OnCPU, OnDevice(7)} {
		captured := new([100]int)
		watch := weak.Make(captured)
		err := rt.Submit(Task{Place: place, CPU: func(*CPU) error { captured[0]++; return nil }})
		if (err == nil) != (place == OnCPU) {
			t.Error(place, err)
		}
		succeeds(t, rt.Wait())
		eventually(func() bool { return watch.Value() == nil })
	}
}

func TestAForgottenSliceIsFreedOnlyAfterItsLastSubSlice(t *testing.T) {
	part := must(must(Alloc[uint64](must(SimulateDevice()), 4)).Slice(1, 2))
	first := must(part.Pointer())
	isAllocated := func(address unsafe.Pointer) bool { return errorOf(DeviceSliceAt[uint64](address, 1)) == nil }
	runtime.GC()
	runtime.GC()
	if !isAllocated(first) {
		t.Error("it was freed early")
	}
	runtime.KeepAlive(part)
	eventually(func() bool { return !isAllocated(first) })
}

func TestAForgottenRuntimeEnds(t *testing.T) {
	device := must(NewRuntime(Settings{Devices: "sim:1"})).Devices()[0]
	var err error
	eventually(func() bool {
		err = RunOnDevice(device, func() error { return nil })
		return err != nil
	})
	fails(t, err, ErrDeviceFailed, device.String())
}
