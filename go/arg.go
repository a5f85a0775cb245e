package warpline

// #include "bridge.h"
import "C"

import (
	"math"
	"reflect"
	"unsafe"
)

// An Arg is an argument of a task or a kernel: an access to data such as [Data.Read], or a scalar such as [Int32].
// A kernel gets an access as a pointer to the first element.
type Arg struct {
	data, reduction *handle
	// A scalar's value, or the reduction's id.
	bits uint64
	// It is 0 for a scalar.
	mode C.warpline_mode
	// The type of the scalar, or of the data's elements. It is Invalid in the zero Arg.
	kind reflect.Kind
}

func (a *Arg) isAccess() bool { return a.mode != 0 }

func (d Data[T]) access(mode C.warpline_mode) Arg {
	return Arg{data: d.handle, mode: mode, kind: reflect.TypeFor[T]().Kind()}
}

// Read is for a task that leaves the elements unchanged. Go has no read-only slices, so nothing checks that.
func (d Data[T]) Read() Arg { return d.access(C.WARPLINE_READ) }

// ReadOnce is a read after which a device frees its copy.
func (d Data[T]) ReadOnce() Arg { return d.access(C.WARPLINE_READ_ONCE) }

// Write is for a task that sets every element. They start with arbitrary values.
func (d Data[T]) Write() Arg { return d.access(C.WARPLINE_WRITE) }

// Update is for a task that reads the elements and changes them.
func (d Data[T]) Update() Arg { return d.access(C.WARPLINE_UPDATE) }

// Commute is an update whose order among consecutive ones like it does not matter.
func (d Data[T]) Commute() Arg { return d.access(C.WARPLINE_COMMUTE) }

// Reduce is for a task that combines values into the elements, and sees only some partial result. Tasks that
// reduce the same data with the same reduction do not wait for each other.
func (d Data[T]) Reduce(reduction Reduction[T]) Arg {
	arg := d.access(C.WARPLINE_REDUCE)
	arg.reduction, arg.bits = reduction.handle, uint64(reduction.id)
	return arg
}

// Int32 is a kernel's int.
func Int32(value int32) Arg { return Arg{bits: uint64(uint32(value)), kind: reflect.Int32} }

// Uint32 is a kernel's unsigned.
func Uint32(value uint32) Arg { return Arg{bits: uint64(value), kind: reflect.Uint32} }

// Int64 is a kernel's long long.
func Int64(value int64) Arg { return Arg{bits: uint64(value), kind: reflect.Int64} }

// Uint64 is a kernel's size_t or unsigned long long.
func Uint64(value uint64) Arg { return Arg{bits: value, kind: reflect.Uint64} }

// Float32 is a kernel's float.
func Float32(value float32) Arg {
	return Arg{bits: uint64(math.Float32bits(value)), kind: reflect.Float32}
}

// Float64 is a kernel's double.
func Float64(value float64) Arg { return Arg{bits: math.Float64bits(value), kind: reflect.Float64} }

// Address is a kernel's pointer to device memory that the runtime does not track, such as a [GPU.Workspace].
func Address(pointer unsafe.Pointer) Arg {
	return Arg{bits: uint64(uintptr(pointer)), kind: reflect.UnsafePointer}
}
