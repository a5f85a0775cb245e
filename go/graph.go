package warpline

// #include "bridge.h"
import "C"

import (
	"runtime"
	"runtime/cgo"
)

// A Graph is recorded tasks, which run again at a fraction of their cost. It keeps alive all that they use.
type Graph struct{ handle *handle }

func releaseGraph(id C.uint64_t) C.warpline_status {
	return C.warpline_graph_release(C.warpline_graph{id})
}

// Record records the tasks that submitTasks submits to this runtime, without running them. Tasks from other
// goroutines, even those that it starts, run as usual. It fails as a body does, and the error wraps its own.
//
// A CPU body runs at each replay. A GPU body runs once, and each replay repeats the work that it queued. So what is
// to change between replays must be data.
func (rt *Runtime) Record(submitTasks func() error) (Graph, error) {
	if submitTasks == nil {
		return Graph{}, errorf(ErrInvalid, "the function that submits is nil")
	}
	context := cgo.NewHandle(submitTasks)
	defer context.Delete()
	var made C.warpline_graph
	err := rt.use(func(raw C.warpline_runtime) C.warpline_status {
		return C.warpline_go_record(raw, C.uintptr_t(context), &made)
	})
	if err != nil {
		return Graph{}, err
	}
	return Graph{newHandle(made.id, releaseGraph)}, nil
}

// Replay submits the recorded tasks this many times. If they are all on one GPU, the loop runs there.
func (g Graph) Replay(times int) error {
	return g.replay(times, func(raw C.warpline_graph) C.warpline_status {
		return C.warpline_graph_replay(raw, C.uint64_t(times))
	})
}

// ReplayWhile replays for as long as flag, which is one element, is not 0, and at most atMost times. The flag is
// tested before each pass.
func (g Graph) ReplayWhile(flag Data[uint32], atMost int) error {
	defer runtime.KeepAlive(flag)
	return g.replay(atMost, func(raw C.warpline_graph) C.warpline_status {
		return C.warpline_graph_replay_while(raw, C.warpline_data{flag.handle.peek()}, C.uint64_t(atMost))
	})
}

func (g Graph) replay(times int, call func(C.warpline_graph) C.warpline_status) error {
	if times < 0 {
		return errorf(ErrInvalid, "a graph cannot be replayed %d times", times)
	}
	return g.handle.use(func(id C.uint64_t) C.warpline_status { return call(C.warpline_graph{id}) })
}

// Close ends this handle. Replays that have been submitted go on.
func (g Graph) Close() error { return g.handle.close() }
