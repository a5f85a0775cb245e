package warpline_test

import (
	"errors"
	"flag"
	"slices"
	"strings"
	"testing"

	. "warpline"
)

var useGPU = flag.Bool("gpu", false, "also run the tests that need a GPU")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fails checks the kind of an error, and that its message has each of the texts.
func fails(t *testing.T, err, kind error, texts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got %#v, and expected %q", err, kind)
		return
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not say %q", err, text)
		}
	}
}

func holds[T comparable](t *testing.T, data Data[T], expected ...T) {
	t.Helper()
	if found, err := data.Values(); err != nil || !slices.Equal(found, expected) {
		t.Errorf("got %v and the error %v, and expected %v", found, err, expected)
	}
}

func newRuntime(t *testing.T, devices string) *Runtime {
	if devices == "cuda" && !*useGPU {
		t.Skip("needs -gpu")
	}
	rt := must(NewRuntime(Settings{Devices: devices}))
	t.Cleanup(func() { succeeds(t, rt.Close()) })
	return rt
}

func onEach(t *testing.T, devices []string, test func(*testing.T, *Runtime)) {
	for _, name := range devices {
		t.Run(name, func(t *testing.T) { test(t, newRuntime(t, name)) })
	}
}

var everywhere = []string{"cpu", "sim:1", "cuda"}

// onTwoDevices runs a test on two simulated devices, and on a GPU and a simulated one.
func onTwoDevices(t *testing.T, test func(t *testing.T, first, second Device)) {
	t.Run("sim", func(t *testing.T) { test(t, must(SimulateDevice()), must(SimulateDevice())) })
	t.Run("cuda", func(t *testing.T) {
		if !*useGPU {
			t.Skip("needs -gpu")
		}
		test(t, must(GPUs())[0], must(SimulateDevice()))
	})
}

// inGoroutines runs work that many times at once, and joins the errors.
func inGoroutines(count int, work func(index int) error) (err error) {
	results := make(chan error)
	for index := range count {
		go func() { results <- work(index) }()
	}
	for range count {
		err = errors.Join(err, <-results)
	}
	return err
}

const stepSource = `extern "C" __global__ void step(unsigned* x, unsigned by) { x[threadIdx.x] = 3 * x[threadIdx.x] + by; }`

var stepKernel = must(KernelFromSource("step", stepSource))

// step is a task whose order shows in the result.
func step(x Data[uint32], by uint32) Task {
	return Task{
		Kernel: stepKernel,
		Shape:  Blocks(1, x.Len()),
		Args:   []Arg{x.Update(), Uint32(by)},
		CPU: func(cpu *CPU) error {
			values := x.In(cpu)
			for i := range values {
				values[i] = 3*values[i] + by
			}
			return nil
		},
	}
}

// stepped is the result of the steps by 0, 1 and so on.
func stepped(value, steps uint32) uint32 {
	for by := range steps {
		value = 3*value + by
	}
	return value
}
