package warpline

// #include "bridge.h"
import "C"

import (
	"reflect"
	"runtime/cgo"
	"unsafe"
)

// A Reduction is an identity and a way to combine, for [Data.Reduce].
type Reduction[T any] struct {
	id C.uint64_t
	// It is nil for those that are built in.
	handle *handle
}

// A Number has built-in reductions.
type Number interface {
	~float32 | ~float64 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~int | ~uint
}

// Sum adds. Integers wrap.
func Sum[T Number]() Reduction[T] { return Reduction[T]{id: C.warpline_sum_of(numberType[T]()).id} }

// Min keeps the least value. NaN is ignored.
func Min[T Number]() Reduction[T] { return Reduction[T]{id: C.warpline_min_of(numberType[T]()).id} }

// Max keeps the greatest value. NaN is ignored.
func Max[T Number]() Reduction[T] { return Reduction[T]{id: C.warpline_max_of(numberType[T]()).id} }

func numberType[T Number]() C.warpline_type {
	switch reflect.TypeFor[T]().Kind() {
	case reflect.Float32:
		return C.WARPLINE_F32
	case reflect.Float64:
		return C.WARPLINE_F64
	case reflect.Int32:
		return C.WARPLINE_I32
	case reflect.Uint32:
		return C.WARPLINE_U32
	case reflect.Int64, reflect.Int:
		return C.WARPLINE_I64
	default:
		return C.WARPLINE_U64
	}
}

type combiner func(into, from unsafe.Pointer, count int)

func releaseReduction(id C.uint64_t) C.warpline_status {
	return C.warpline_reduction_release(C.warpline_reduction{id})
}

// NewReduction makes a reduction of your own. combine must be associative and commutative, and may run on several
// threads at once. If it panics, it fails as a body does.
func NewReduction[T any](identity T, combine func(a, b T) T) (Reduction[T], error) {
	if err := checkElements[T](1); err != nil {
		return Reduction[T]{}, err
	}
	if combine == nil {
		return Reduction[T]{}, errorf(ErrInvalid, "the function that combines is nil")
	}
	// The library releases it, even if it refuses the reduction.
	context := cgo.NewHandle(combiner(func(into, from unsafe.Pointer, count int) {
		results := unsafe.Slice((*T)(into), count)
		for i, value := range unsafe.Slice((*T)(from), count) {
			results[i] = combine(results[i], value)
		}
	}))
	var made C.warpline_reduction
	err := check(func() C.warpline_status {
		return C.warpline_go_reduction(bytesOf([]T{identity}), sizeOf[T](), C.uintptr_t(context), &made)
	})
	if err != nil {
		return Reduction[T]{}, err
	}
	return Reduction[T]{made.id, newHandle(made.id, releaseReduction)}, nil
}

// Close ends this handle. For a built-in reduction it does nothing.
func (r Reduction[T]) Close() error { return r.handle.close() }
