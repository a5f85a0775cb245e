//go:build !race

// Under the race detector, a sync.Pool drops items at random.

package warpline_test

import (
	"testing"

	. "warpline"
)

func TestLaunchAllocatesNothing(t *testing.T) {
	rt := newRuntime(t, "cuda")
	x, by := must(Zeros[uint32](rt, 1)), uint32(0)
	allocations := testing.AllocsPerRun(1000, func() {
		succeeds(t, rt.Launch(stepKernel, Blocks(1, 1), x.Update(), Uint32(by)))
		by++
	})
	if allocations != 0 {
		t.Errorf("each made %v allocations", allocations)
	}
	holds(t, x, stepped(0, by))
}
