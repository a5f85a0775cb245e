package warpline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "warpline"
)

func TestTasksFromManyGoroutinesRunInTheOrderOfEach(t *testing.T) {
	onEach(t, everywhere, func(t *testing.T, rt *Runtime) {
		whole := must(NewData(rt, []uint32{0, 1, 2, 3}))
		chunks := must(whole.Chunks(1))
		succeeds(t, inGoroutines(len(chunks), func(index int) (err error) {
			for by := uint32(0); by < 200 && err == nil; by++ {
				err = rt.Submit(step(chunks[index], by))
			}
			return err
		}))
		holds(t, whole, stepped(0, 200), stepped(1, 200), stepped(2, 200), stepped(3, 200))
	})
}

func TestSlicesAndChunksAreViewsOfTheWhole(t *testing.T) {
	onEach(t, everywhere, func(t *testing.T, rt *Runtime) {
		whole := must(Zeros[uint32](rt, 5))
		chunks := must(whole.Chunks(2))
		succeeds(t, chunks[2].CopyFrom([]uint32{7}))
		succeeds(t, rt.Submit(step(must(whole.Slice(1, 3)), 4)))
		holds(t, whole, 0, 4, 4, 0, 7)
		holds(t, chunks[1], 4, 0)
		holds(t, must(whole.Slice(5, 5)))

		fails(t, errorOf(whole.Slice(-1, 2)), ErrInvalid)
		fails(t, errorOf(whole.Chunks(0)), ErrInvalid)
		fails(t, whole.CopyTo(make([]uint32, 4)), ErrInvalid, "5 elements into 4")
	})
}

func TestABodySeesEmptyDataAsNoElements(t *testing.T) {
	onEach(t, []string{"cpu", "sim:1"}, func(t *testing.T, rt *Runtime) {
		empty, length := must(NewData[float64](rt, nil)), -1
		succeeds(t, rt.Submit(Task{Args: []Arg{empty.Update()}, CPU: func(cpu *CPU) error {
			length = len(empty.In(cpu))
			return nil
		}}))
		succeeds(t, rt.Wait())
		if length != 0 || len(must(empty.Chunks(3))) != 0 {
			t.Error(length)
		}
	})
}

func TestElementsMayHoldNoPointers(t *testing.T) {
	rt, device := newRuntime(t, "cpu"), must(SimulateDevice())
	type nested struct{ names [2]struct{ name string } }
	fails(t, errorOf(Zeros[*int](rt, 1)), ErrInvalid, "pointers")
	fails(t, errorOf(NewData(rt, []nested{{}})), ErrInvalid, "nested")
	fails(t, errorOf(Upload(rt, [][]any{{1}}, Anywhere)), ErrInvalid, "pointers")
	fails(t, errorOf(Alloc[[]int](device, 1)), ErrInvalid, "pointers")
	fails(t, errorOf(Zeros[struct{}](rt, 1)), ErrInvalid, "no size")
	fails(t, errorOf(Zeros[int](rt, 1<<62)), ErrInvalid)

	type particle struct {
		position [3]float32
		alive    bool
	}
	holds(t, must(NewData(rt, []particle{{[3]float32{1, 2, 3}, true}})), particle{[3]float32{1, 2, 3}, true})
}

func TestReductionsCombineTheValuesOfAllTasks(t *testing.T) {
	onEach(t, []string{"cpu", "sim:2"}, func(t *testing.T, rt *Runtime) {
		product := must(NewReduction(1, func(a, b int) int { return a * b }))
		sum, least := must(Zeros[float32](rt, 1)), must(NewData(rt, []int32{9}))
		most, all := must(Zeros[uint](rt, 1)), must(NewData(rt, []int{2}))
		for i := 1; i <= 10; i++ {
			succeeds(t, rt.Submit(Task{
				Args: []Arg{sum.Reduce(Sum[float32]()), least.Reduce(Min[int32]()), most.Reduce(Max[uint]()), all.Reduce(product)},
				CPU: func(cpu *CPU) error {
					sum.In(cpu)[0] += float32(i)
					least.In(cpu)[0] = min(least.In(cpu)[0], int32(-i))
					most.In(cpu)[0] = max(most.In(cpu)[0], uint(i))
					all.In(cpu)[0] *= i
					return nil
				},
			}))
		}
		succeeds(t, product.Close())
		holds(t, sum, 55)
		holds(t, least, -10)
		holds(t, most, 10)
		holds(t, all, 2*3628800)
	})
}

func TestTasksThatABodySubmitsComeBeforeThoseThatFollowIt(t *testing.T) {
	rt := newRuntime(t, "cpu")
	x, followed := must(Zeros[uint32](rt, 1)), make(chan struct{})
	succeeds(t, rt.Submit(Task{Args: []Arg{x.Update()}, CPU: func(*CPU) error {
		<-followed
		return rt.Submit(step(x, 1))
	}}))
	succeeds(t, rt.Submit(step(x, 2)))
	close(followed)
	holds(t, x, 3*1+2)
}

func TestARecordingRunsOnlyWhenItIsReplayed(t *testing.T) {
	onEach(t, everywhere, func(t *testing.T, rt *Runtime) {
		x := must(Zeros[uint32](rt, 1))
		graph := must(rt.Record(func() error {
			changeThreads()
			return rt.Submit(step(x, 1))
		}))
		holds(t, x, 0)
		succeeds(t, graph.Replay(3))
		holds(t, x, 13)
		succeeds(t, graph.ReplayWhile(must(Zeros[uint32](rt, 1)), 5))
		succeeds(t, graph.ReplayWhile(must(NewData(rt, []uint32{1})), 1))
		succeeds(t, graph.Close())
		holds(t, x, 40)
		fails(t, graph.Replay(-1), ErrInvalid)
	})
}

func TestATaskRunsAtItsPlace(t *testing.T) {
	rt := newRuntime(t, "sim:2")
	x := must(NewData(rt, []uint32{1}))
	for _, place := range []struct {
		Place
		copies uint64
	}{{OnCPU, 0}, {OnDevice(1), 1}, {OnDevice(1), 1}} {
		task := step(x, 0)
		task.Place = place.Place
		succeeds(t, rt.Submit(task))
		succeeds(t, rt.Wait())
		if copies := must(rt.Counter("copies")); copies != place.copies {
			t.Errorf("there were %d copies at %v", copies, place)
		}
	}
	for _, index := range []int{-2, -1, 2, 1 << 32} {
		task := step(x, 0)
		task.Place = OnDevice(index)
		fails(t, rt.Submit(task), ErrInvalid)
	}
}

func TestATraceNamesItsTasks(t *testing.T) {
	rt, path := must(NewRuntime(Settings{Devices: "cpu", Trace: true})), filepath.Join(t.TempDir(), "trace.json")
	defer rt.Close()
	succeeds(t, rt.Submit(Task{Name: "named in Go", CPU: func(*CPU) error { return nil }}))
	fails(t, rt.WriteTrace(filepath.Join(path, "absent"), ""), ErrFileFailed)
	succeeds(t, rt.WriteTrace(path, ""))
	if trace := string(must(os.ReadFile(path))); !strings.Contains(trace, "named in Go") {
		t.Error(trace)
	}
}

func TestWrongSettingsAndTasksAreRefused(t *testing.T) {
	for _, settings := range []Settings{{Devices: "abacus"}, {Devices: "cpu\x00"}, {Threads: -1}} {
		fails(t, errorOf(NewRuntime(settings)), ErrInvalid)
	}
	rt, nothing := newRuntime(t, "cpu"), func(*CPU) error { return fmt.Errorf("it ran") }
	x := must(Zeros[uint32](rt, 1))
	fails(t, rt.Submit(Task{}), ErrInvalid, "needs CPU, GPU or Kernel")
	fails(t, rt.Submit(Task{CPU: nothing, Args: []Arg{Int32(1)}}), ErrInvalid, "not an access")
	fails(t, rt.Submit(Task{CPU: nothing, Shape: Threads(1)}), ErrInvalid, "no Kernel")
	fails(t, rt.Submit(Task{CPU: nothing, Name: "a\x00"}), ErrInvalid, "NUL")
	fails(t, rt.Submit(Task{Kernel: stepKernel, GPU: func(*GPU) error { return nil }}), ErrInvalid, "both")
	fails(t, rt.Launch(stepKernel, Threads(1), x.Update(), Uint32(1)), ErrInvalid)
	fails(t, newRuntime(t, "cpu").Submit(step(x, 1)), ErrInvalid)
}
