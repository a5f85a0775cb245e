package warpline

// #include "bridge.h"
import "C"

import (
	"cmp"
	"math"
	"reflect"
	"unsafe"
)

// A Kernel is a CUDA kernel. It is compiled and loaded at its first launch on each device, so that is where a
// compiler's error appears, as the failure of the task.
//
// The number and the sizes of its arguments are checked at each launch. It may have 16.
type Kernel struct{ *kernel }

type kernel struct {
	handle *handle
	name   string
	// It is nil if they are not known.
	parameters []parameter
}

func releaseKernel(id C.uint64_t) C.warpline_status {
	return C.warpline_kernel_release(C.warpline_kernel{id})
}

// KernelFromSource is the extern "C" function of this name in some CUDA C, which cannot include headers.
//
// Parameters that are declared with C's own int, long, float and double types, or as pointers to them, accept
// only arguments of exactly those types.
func KernelFromSource(name, source string) (Kernel, error) {
	cName, nameErr := cString(name, "the kernel's name")
	cSource, sourceErr := cString(source, "the kernel's source")
	if err := cmp.Or(nameErr, sourceErr); err != nil {
		return Kernel{}, err
	}
	var made C.warpline_kernel
	if err := check(func() C.warpline_status { return C.warpline_kernel_from_source(cName, cSource, &made) }); err != nil {
		return Kernel{}, err
	}
	return Kernel{&kernel{newHandle(made.id, releaseKernel), name, parametersOf(name, source)}}, nil
}

// KernelFromImage is the function of this name in PTX, a cubin or a fat binary.
func KernelFromImage(name string, image []byte) (Kernel, error) {
	cName, err := cString(name, "the kernel's name")
	if err != nil {
		return Kernel{}, err
	}
	// The copy is an object with no pointers, wherever the image lies: see bytesOf.
	first := unsafe.Pointer(bytesOf(append([]byte(nil), image...)))
	var made C.warpline_kernel
	err = check(func() C.warpline_status {
		return C.warpline_kernel_from_image(cName, first, C.size_t(len(image)), &made)
	})
	if err != nil {
		return Kernel{}, err
	}
	return Kernel{&kernel{handle: newHandle(made.id, releaseKernel), name: name}}, nil
}

// Close ends this handle. Tasks that were submitted with it as their Kernel keep it, but a GPU body that runs
// later cannot launch it.
func (k Kernel) Close() error {
	if k.kernel == nil {
		return nil
	}
	return k.handle.close()
}

// A Shape is the blocks and threads of a launch. As with dim3, a second or third size of 0 counts as 1. A launch
// over no blocks does nothing.
type Shape struct {
	Grid, Block [3]int
	// SharedBytes is the dynamic shared memory of each block.
	SharedBytes int
}

// Threads is n threads or a few more, in blocks of 256.
func Threads(n int) Shape {
	if n <= 0 {
		return Blocks(n, 256)
	}
	return Blocks((n-1)/256+1, 256)
}

// Blocks is this many blocks of this many threads each.
func Blocks(blocks, threads int) Shape { return Shape{Grid: [3]int{blocks}, Block: [3]int{threads}} }

func (s *Shape) encode(raw *C.warpline_shape) error {
	fits := uint(s.SharedBytes) <= math.MaxUint32
	raw.shared_bytes = C.uint(s.SharedBytes)
	for axis := range 3 {
		fits = fits && s.Grid[axis] >= 0 && uint(s.Block[axis]) <= math.MaxUint32
		raw.grid[axis], raw.block[axis] = C.size_t(s.Grid[axis]), C.uint(s.Block[axis])
	}
	if !fits {
		return errorf(ErrInvalid, "the shape %+v has a size that is negative or too large", *s)
	}
	return nil
}

// encode describes a launch. indexOf says which of the task's accesses an argument is. The caller keeps k alive.
func (k Kernel) encode(call *C.warpline_go_call, shape *Shape, args []Arg, indexOf func(Arg) (int, error)) error {
	if k.kernel == nil {
		return errorf(ErrBadHandle, "the kernel is the zero value")
	}
	if len(args) > len(call.arguments) {
		return errorf(ErrInvalid, "kernel `%s` got %d arguments, and the most is %d", k.name, len(args), len(call.arguments))
	}
	if err := k.checkTypes(args); err != nil {
		return err
	}
	call.kernel.id, call.argument_count = k.handle.id, C.size_t(len(args))
	for i := range args {
		arg, raw := &args[i], &call.arguments[i]
		switch {
		case arg.isAccess():
			index, err := indexOf(*arg)
			if err != nil {
				return err
			}
			raw.kind, raw.size_or_index = C.WARPLINE_ARGUMENT_POINTER, C.size_t(index)
		case arg.kind == reflect.Invalid:
			return errorf(ErrInvalid, "argument %d of kernel `%s` is the zero value", i, k.name)
		case arg.kind == reflect.Int32 || arg.kind == reflect.Uint32 || arg.kind == reflect.Float32:
			raw.kind, raw.size_or_index, raw.bits = C.WARPLINE_ARGUMENT_VALUE, 4, C.uint64_t(arg.bits)
		default:
			raw.kind, raw.size_or_index, raw.bits = C.WARPLINE_ARGUMENT_VALUE, 8, C.uint64_t(arg.bits)
		}
	}
	return shape.encode(&call.shape)
}
