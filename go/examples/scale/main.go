// Scale doubles a vector in four tasks, on a GPU if there is one.
package main

import (
	"fmt"
	"log"

	"warpline"
)

const source = `extern "C" __global__ void scale(float* x, int n, float factor) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= factor;
}`

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	rt := must(warpline.NewRuntime(warpline.Settings{}))
	defer rt.Close()
	scale := must(warpline.KernelFromSource("scale", source))
	x := must(warpline.NewData(rt, []float32{1, 2, 3, 4, 5, 6, 7, 8}))

	for _, chunk := range must(x.Chunks(2)) {
		err := rt.Submit(warpline.Task{
			Args:   []warpline.Arg{chunk.Update(), warpline.Int32(int32(chunk.Len())), warpline.Float32(2)},
			Kernel: scale,
			Shape:  warpline.Threads(chunk.Len()),
			CPU: func(cpu *warpline.CPU) error {
				values := chunk.In(cpu)
				for i := range values {
					values[i] *= 2
				}
				return nil
			},
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(must(x.Values())) // [2 4 6 8 10 12 14 16]
}
