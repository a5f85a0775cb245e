package warpline

// #include "bridge.h"
import "C"

import (
	"runtime/cgo"
	"unsafe"
)

// These are all the ways in which the library calls Go. The goroutine is locked to its thread throughout each.

//export warplineGoCPU
func warplineGoCPU(context C.uintptr_t, views *C.warpline_view) C.int {
	task, cpu := cgo.Handle(context).Value().(*bodies), new(CPU)
	return report(cpu.body.run(task, views, func() error { return task.cpu(cpu) }))
}

//export warplineGoGPU
func warplineGoGPU(context C.uintptr_t, views *C.warpline_view) C.int {
	task, gpu := cgo.Handle(context).Value().(*bodies), new(GPU)
	return report(gpu.body.run(task, views, func() error { return task.gpu(gpu) }))
}

//export warplineGoRecord
func warplineGoRecord(context C.uintptr_t) C.int {
	return report(contain(cgo.Handle(context).Value().(func() error)))
}

//export warplineGoCombine
func warplineGoCombine(context C.uintptr_t, into, from unsafe.Pointer, count C.size_t) C.int {
	combine := cgo.Handle(context).Value().(combiner)
	return report(contain(func() error {
		combine(into, from, int(count))
		return nil
	}))
}

//export warplineGoRelease
func warplineGoRelease(context C.uintptr_t) { cgo.Handle(context).Delete() }
