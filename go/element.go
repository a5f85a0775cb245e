package warpline

// #include "bridge.h"
import "C"

import (
	"math"
	"reflect"
	"unsafe"
)

// checkElements refuses n elements of T if they cannot live outside Go's heap.
func checkElements[T any](n int) error {
	t := reflect.TypeFor[T]()
	switch {
	case t.Size() == 0:
		return errorf(ErrInvalid, "elements of type %v have no size", t)
	case !isPlain(t):
		return errorf(ErrInvalid, "elements of type %v hold pointers, which the collector could not follow", t)
	case n < 0 || n > math.MaxInt/int(t.Size()):
		return errorf(ErrInvalid, "there cannot be %d elements of type %v", n, t)
	}
	return nil
}

func isPlain(t reflect.Type) bool {
	switch kind := t.Kind(); kind {
	case reflect.Array:
		return t.Len() == 0 || isPlain(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if !isPlain(t.Field(i).Type) {
				return false
			}
		}
		return true
	default:
		return reflect.Bool <= kind && kind <= reflect.Complex128
	}
}

func sizeOf[T any]() C.size_t { return C.size_t(unsafe.Sizeof(*(*T)(nil))) }

// bytesOf is the address of plain elements, for the length of one call. Given an unsafe.Pointer instead, cgo would
// check the whole object around them, and refuse an array in a struct that also has pointers.
func bytesOf[T any](values []T) *C.char {
	if len(values) == 0 {
		return nil
	}
	return (*C.char)(unsafe.Pointer(&values[0]))
}

func checkRange(from, to, length int) error {
	if from < 0 || to < from || length < to {
		return errorf(ErrInvalid, "[%d:%d] is not a range of %d elements", from, to, length)
	}
	return nil
}

func checkSameLength(to, from int) error {
	if to != from {
		return errorf(ErrInvalid, "cannot copy %d elements into %d", from, to)
	}
	return nil
}
