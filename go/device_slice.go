package warpline

// #include "bridge.h"
import "C"

import (
	"sync"
	"unsafe"
)

// A DeviceSlice is elements in the memory of one device, which no task knows of. Like a Go slice, its copies and
// sub-slices share that memory.
//
// Its methods run on its own device, and return when they have finished. While another device is current they
// give [ErrWrongDevice]. Nothing orders them with work that you have queued on streams of your own.
type DeviceSlice[T any] struct {
	memory *deviceMemory
	first  unsafe.Pointer
	length int
}

type deviceMemory struct {
	device Device
	// It is nil for foreign memory.
	buffer *handle

	mutex sync.Mutex
	freed bool
	// The calls in progress. If the memory is freed meanwhile, the last of them releases it.
	users int
}

func releaseBuffer(id C.uint64_t) C.warpline_status {
	return C.warpline_buffer_release(C.warpline_buffer{id})
}

// Alloc allocates n elements on a device. Their values are arbitrary.
func Alloc[T any](device Device, n int) (DeviceSlice[T], error) {
	if err := checkElements[T](n); err != nil {
		return DeviceSlice[T]{}, err
	}
	var first unsafe.Pointer
	var buffer C.warpline_buffer
	err := check(func() C.warpline_status {
		bytes := C.size_t(n) * sizeOf[T]()
		return C.warpline_buffer_create(C.warpline_device(device), C.WARPLINE_DEVICE_MEMORY, bytes, &first, &buffer)
	})
	if err != nil {
		return DeviceSlice[T]{}, err
	}
	if n == 0 {
		// The address of nothing may be a small number, which Go's runtime takes for a corrupt pointer.
		first = nil
	}
	return DeviceSlice[T]{&deviceMemory{device: device, buffer: newHandle(buffer.id, releaseBuffer)}, first, n}, nil
}

// DeviceSliceAt wraps n elements of device memory that other code owns, and finds out which device that is. They
// must lie in one allocation, which must outlast the slice.
func DeviceSliceAt[T any](first unsafe.Pointer, n int) (DeviceSlice[T], error) {
	if err := checkElements[T](n); err != nil {
		return DeviceSlice[T]{}, err
	}
	if alignment := unsafe.Alignof(*(*T)(nil)); uintptr(first)%alignment != 0 {
		return DeviceSlice[T]{}, errorf(ErrInvalid, "the address %#x is not aligned to %d bytes", uintptr(first), alignment)
	}
	var device C.warpline_device
	err := check(func() C.warpline_status {
		return C.warpline_go_find(C.uintptr_t(uintptr(first)), C.size_t(n)*sizeOf[T](), &device)
	})
	if err != nil {
		return DeviceSlice[T]{}, err
	}
	return DeviceSlice[T]{&deviceMemory{device: Device(device)}, first, n}, nil
}

// Len is the number of elements.
func (s DeviceSlice[T]) Len() int { return s.length }

// Device is where the elements are. It is 0 for the zero slice.
func (s DeviceSlice[T]) Device() Device {
	if s.memory == nil {
		return 0
	}
	return s.memory.device
}

// Slice is the elements [from:to].
func (s DeviceSlice[T]) Slice(from, to int) (DeviceSlice[T], error) {
	err := s.memory.hold(func() error { return checkRange(from, to, s.length) })
	if err != nil {
		return DeviceSlice[T]{}, err
	}
	return DeviceSlice[T]{s.memory, unsafe.Add(s.first, from*int(sizeOf[T]())), to - from}, nil
}

// Pointer is the address of the first element, for CUDA calls of your own. It does not keep the memory alive: defer
// Free, or use [runtime.KeepAlive].
func (s DeviceSlice[T]) Pointer() (unsafe.Pointer, error) {
	if err := s.memory.use(func() error { return nil }); err != nil {
		return nil, err
	}
	return s.first, nil
}

// CopyFrom sets the elements from a Go slice of the same length.
func (s DeviceSlice[T]) CopyFrom(values []T) error {
	return s.copy(checkSameLength(s.length, len(values)), func(endpoint C.warpline_endpoint, bytes C.size_t) C.warpline_status {
		return C.warpline_go_put(endpoint, s.first, bytesOf(values), bytes)
	})
}

// CopyTo copies the elements into a Go slice of the same length.
func (s DeviceSlice[T]) CopyTo(values []T) error {
	return s.copy(checkSameLength(len(values), s.length), func(endpoint C.warpline_endpoint, bytes C.size_t) C.warpline_status {
		return C.warpline_go_get(endpoint, bytesOf(values), s.first, bytes)
	})
}

// CopyFromDevice sets the elements from a slice of the same length, which may be on any device.
func (s DeviceSlice[T]) CopyFromDevice(source DeviceSlice[T]) error {
	return source.memory.hold(func() error {
		return s.copy(checkSameLength(s.length, source.length), func(endpoint C.warpline_endpoint, bytes C.size_t) C.warpline_status {
			return C.warpline_put(endpoint, s.first, source.first, bytes)
		})
	})
}

// copy reports a mismatch of lengths only for a slice that can be used at all.
func (s DeviceSlice[T]) copy(mismatch error, call func(C.warpline_endpoint, C.size_t) C.warpline_status) error {
	return s.memory.use(func() error {
		if mismatch != nil || s.length == 0 {
			return mismatch
		}
		return withEndpoint(s.memory.device, func(endpoint C.warpline_endpoint) C.warpline_status {
			return call(endpoint, C.size_t(s.length)*sizeOf[T]())
		})
	})
}

// Free ends the slice and all that share its memory, whichever device is current. Calls that are in progress
// finish first. Foreign memory is left to its owner.
func (s DeviceSlice[T]) Free() error {
	if s.memory == nil {
		return nil
	}
	return s.memory.update(func() { s.memory.freed = true })
}

// update changes the state, and releases the memory if that leaves it freed and unused.
func (m *deviceMemory) update(change func()) error {
	m.mutex.Lock()
	change()
	isDead := m.freed && m.users == 0
	m.mutex.Unlock()
	if isDead {
		return m.buffer.close()
	}
	return nil
}

// hold keeps the memory allocated while f runs.
func (m *deviceMemory) hold(f func() error) error {
	if m == nil {
		return errorf(ErrBadHandle, "the device slice is the zero value")
	}
	m.mutex.Lock()
	freed := m.freed
	if !freed {
		m.users++
	}
	m.mutex.Unlock()
	if freed {
		return errorf(ErrBadHandle, "the device slice has been freed")
	}
	defer m.update(func() { m.users-- })
	return f()
}

// use is hold for work on the memory's own device.
func (m *deviceMemory) use(f func() error) error {
	return m.hold(func() error {
		if current, ok := CurrentDevice(); ok && current != m.device {
			return errorf(ErrWrongDevice, "memory of %v was used on %v", m.device, current)
		}
		return f()
	})
}
