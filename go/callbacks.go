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
	noteCallback()
	task, cpu := cgo.Handle(context).Value().(*bodies), new(CPU)
	return report(cpu.body.run(task, views, func() error { return task.cpu(cpu) }))
}

//export warplineGoGPU
func warplineGoGPU(context C.uintptr_t, views *C.warpline_view) C.int {
	noteCallback()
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

//export warplineGoRead
func warplineGoRead(context C.uintptr_t, index, offset C.size_t, buffer unsafe.Pointer, bytes C.size_t) C.int {
	noteCallback()
	read := cgo.Handle(context).Value().(reader)
	// It is our own code, but panics if the caller changes the list of slices meanwhile.
	return report(recovering(func() error {
		read(int(index), int(offset), unsafe.Slice((*byte)(buffer), bytes))
		return nil
	}))
}

//export warplineGoRelease
func warplineGoRelease(context C.uintptr_t) { cgo.Handle(context).Delete() }
