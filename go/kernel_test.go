package warpline_test

import (
	"errors"
	"slices"
	"testing"

	. "warpline"
)

// submitOnCPU has a kernel's arguments checked, with no GPU.
func submitOnCPU(rt *Runtime, source string, args ...Arg) error {
	kernel := must(KernelFromSource("k", source))
	return rt.Submit(Task{Kernel: kernel, Shape: Threads(1), Args: args, CPU: func(*CPU) error { return nil }})
}

func TestAnArgumentOfAnotherTypeThanItsParameterIsRefused(t *testing.T) {
	rt := newRuntime(t, "cpu")
	const source = `// __global__ void k(int commented) {}
		__device__ int helper(int k) { return k; }
		extern "C" __global__ void __launch_bounds__(256) k(const float *__restrict__ x,
			unsigned int n /* , int */, float a) {}`
	floats, doubles := must(Zeros[float32](rt, 1)), must(Zeros[float64](rt, 1))
	succeeds(t, submitOnCPU(rt, source, floats.Read(), Uint32(1), Float32(1)))
	for message, args := range map[string][]Arg{
		"`float a`, and got a scalar of type int32":         {floats.Read(), Uint32(1), Int32(1)},
		"`unsigned int n`, and got a scalar of type uint64": {floats.Read(), Uint64(1), Float32(1)},
		"x`, and got data of type float64":                  {doubles.Read(), Uint32(1), Float32(1)},
		"x`, and got a scalar of type float32":              {Float32(1), Uint32(1), Float32(1)},
		"`float a`, and got data of type float32":           {floats.Read(), Uint32(1), floats.Read()},
		"takes 3 arguments, and got 1":                      {floats.Read()},
		"argument 1 of kernel `k` is the zero value":        {floats.Read(), {}, Float32(1)},
		"the most is 16":                                    slices.Repeat([]Arg{Int32(1)}, 17),
	} {
		fails(t, submitOnCPU(rt, source, args...), ErrInvalid, message)
	}
}

func TestAParameterWhoseTypeIsUncertainAcceptsAnyArgument(t *testing.T) {
	rt := newRuntime(t, "cpu")
	for _, source := range []string{
		"typedef double real;\n__global__ void k(real x) {}",
		"#define float double\n__global__ void k(float x) {}",
		"#if A\n__global__ void k(int x) {}\n#else\n__global__ void k(double x) {}\n#endif",
		"__global__ void k(Pair<int, int> x) {}",
		"__global__ void kk(int x) {}\nDEFINE(k)",
	} {
		succeeds(t, submitOnCPU(rt, source, Float64(1)))
	}
	succeeds(t, submitOnCPU(rt, "__global__ void k(void) {}"))
	succeeds(t, submitOnCPU(rt, "__global__ void k(unsigned limbs[], void*, long long) {}",
		must(Zeros[[8]uint32](rt, 1)).Read(), must(Zeros[int8](rt, 1)).Read(), Int64(1)))
}

func TestAShapeWithANegativeOrHugeSizeIsRefused(t *testing.T) {
	rt := newRuntime(t, "cpu")
	task := step(must(Zeros[uint32](rt, 1)), 1)
	for _, task.Shape = range []Shape{{}, Threads(-1), Blocks(1, -1), Blocks(1, 1<<32+1), {Block: [3]int{1}, SharedBytes: -1}} {
		fails(t, rt.Submit(task), ErrInvalid)
	}
}

func TestEachScalarReachesTheKernel(t *testing.T) {
	rt := newRuntime(t, "cuda")
	kernel := must(KernelFromSource("all", `extern "C" __global__
		void all(int a, unsigned b, long long c, double* out, size_t d, float e, double f) {
			out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f;
		}`))
	out := must(Zeros[float64](rt, 6))
	succeeds(t, rt.Launch(kernel, Blocks(1, 1),
		Int32(-1), Uint32(1<<31), Int64(-1<<40), out.Write(), Uint64(1<<63), Float32(0.5), Float64(0.1)))
	holds(t, out, -1, 1<<31, -1<<40, 1<<63, 0.5, 0.1)
}

func TestAGPUBodyLaunchesKernelsWithItsDeviceCurrent(t *testing.T) {
	rt := newRuntime(t, "cuda")
	x, input := must(Zeros[uint32](rt, 2)), must(Zeros[uint32](rt, 2))
	var kept *GPU
	succeeds(t, rt.Submit(Task{Args: []Arg{input.Read(), x.Update()}, GPU: func(gpu *GPU) error {
		kept = gpu
		changeThreads()
		if device, ok := CurrentDevice(); !ok || device != rt.Devices()[0] || must(gpu.Stream()) == nil {
			return errors.New("there is no device or no stream")
		}
		fails(t, gpu.Launch(stepKernel, Blocks(1, 2), input.Update(), Uint32(1)), ErrInvalid, "only reads")
		return errors.Join(
			gpu.Launch(stepKernel, Blocks(1, 2), x.Update(), Uint32(1)),
			gpu.Launch(stepKernel, Blocks(1, 2), Address(must(gpu.Workspace(8))), Uint32(0)),
			gpu.Launch(stepKernel, Blocks(1, 1), Address(must(x.Pointer(gpu))), Uint32(2)),
		)
	}}))
	holds(t, x, 5, 1)
	fails(t, errorOf(kept.Stream()), ErrNotAllowed)
}

func TestAKernelThatDoesNotCompileFailsItsTask(t *testing.T) {
	rt := newRuntime(t, "cuda")
	succeeds(t, rt.Launch(must(KernelFromSource("k", `extern "C" __global__ void k() { undefined_name; }`)), Threads(1)))
	fails(t, rt.Wait(), ErrTaskFailed, "undefined_name")
}

func TestAKernelFromPTXRunsAndChecksTheSizesOfItsArguments(t *testing.T) {
	rt := newRuntime(t, "cuda")
	kernel := must(KernelFromImage("set", []byte(`.version 7.0
		.target sm_70
		.address_size 64
		.visible .entry set(.param .u64 x, .param .u32 value) {
			.reg .b64 %address;
			.reg .b32 %value;
			ld.param.u64 %address, [x];
			ld.param.u32 %value, [value];
			st.u32 [%address], %value;
			ret;
		}`)))
	x := must(Zeros[uint32](rt, 1))
	succeeds(t, rt.Launch(kernel, Blocks(1, 1), x.Write(), Uint32(7)))
	holds(t, x, 7)
	succeeds(t, rt.Launch(kernel, Blocks(1, 1), x.Write(), Uint64(7)))
	fails(t, rt.Wait(), ErrTaskFailed, "set")
}
