package main

import (
	"log"
	"slices"
	"time"

	"warpline"
)

const (
	tasks = 100_000
	warp  = 32

	// That of warpline-bench's regular.cu.
	chainSource = `extern "C" __global__ void chain(unsigned* x, unsigned step) {
    x[threadIdx.x] = 3 * x[threadIdx.x] + step;
}`
)

// chain is tasks of one warp that all update one vector, against a loop that only launches the same kernels.
func chain(rt *warpline.Runtime) result {
	start := make([]uint32, warp)
	for i := range start {
		start[i] = uint32(i) * 0x9e3779b9
	}
	expected := slices.Clone(start)
	for step := range uint32(tasks) {
		for i := range expected {
			expected[i] = 3*expected[i] + step
		}
	}

	kernel := must(warpline.KernelFromSource("chain", chainSource))
	ours := func() float64 {
		x := must(warpline.NewData(rt, start))
		defer x.Close()
		touch(rt, x)
		check(rt.Wait())

		began := time.Now()
		for step := range uint32(tasks) {
			check(rt.Launch(kernel, warpline.Blocks(1, warp), x.Update(), warpline.Uint32(step)))
		}
		check(rt.Wait())
		seconds := time.Since(began).Seconds()

		if !slices.Equal(must(x.Values()), expected) {
			log.Fatal("error: our result is wrong")
		}
		return seconds
	}

	device := rt.Devices()[0]
	memory := must(warpline.Alloc[uint32](device, warp))
	defer memory.Free()
	var raw *driver
	baseline := func() (seconds float64) {
		check(memory.CopyFrom(start))
		check(warpline.RunOnDevice(device, func() error {
			if raw == nil {
				raw = must(openDriver("chain", chainSource))
			}
			x := must(memory.Pointer())

			began := time.Now()
			for step := range uint32(tasks) {
				check(raw.launch(warp, x, step))
			}
			err := raw.synchronize()
			seconds = time.Since(began).Seconds()
			return err
		}))
		found := make([]uint32, warp)
		check(memory.CopyTo(found))
		if !slices.Equal(found, expected) {
			log.Fatal("error: the baseline's result is wrong")
		}
		return seconds
	}

	var ourSeconds, theirSeconds []float64
	for range 1 + rounds {
		// Ours is first, so that the baseline finds NVRTC loaded, wherever that is installed.
		ourSeconds = append(ourSeconds, ours())
		theirSeconds = append(theirSeconds, baseline())
	}
	measured := result{Case: "go/chain", Baseline: "a Go loop of cuLaunchKernel through cgo"}
	measured.Seconds, measured.Rounds = median(ourSeconds)
	measured.BaselineSeconds, measured.BaselineRounds = median(theirSeconds)
	return measured
}
