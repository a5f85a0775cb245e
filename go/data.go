package warpline

// #include "bridge.h"
import "C"

// Data is a vector that tasks work on. Its runtime moves it between the host and the devices.
type Data[T any] struct {
	handle *handle
	length int
}

func releaseData(id C.uint64_t) C.warpline_status {
	return C.warpline_data_release(C.warpline_data{id})
}

func ownData[T any](raw C.warpline_data, length int, err error) (Data[T], error) {
	if err != nil {
		return Data[T]{}, err
	}
	return Data[T]{newHandle(raw.id, releaseData), length}, nil
}

// NewData makes data with its own copy of the values. For many slices at once, use [Upload].
func NewData[T any](rt *Runtime, values []T) (Data[T], error) {
	if err := checkElements[T](len(values)); err != nil {
		return Data[T]{}, err
	}
	var made C.warpline_data
	err := rt.use(func(raw C.warpline_runtime) C.warpline_status {
		return C.warpline_go_data_copy(raw, bytesOf(values), sizeOf[T](), C.size_t(len(values)), &made)
	})
	return ownData[T](made, len(values), err)
}

// Zeros makes n elements that read as zeros, and take memory only where they are used.
func Zeros[T any](rt *Runtime, n int) (Data[T], error) {
	if err := checkElements[T](n); err != nil {
		return Data[T]{}, err
	}
	var made C.warpline_data
	err := rt.use(func(raw C.warpline_runtime) C.warpline_status {
		return C.warpline_data_zeros(raw, sizeOf[T](), C.size_t(n), 1, &made)
	})
	return ownData[T](made, n, err)
}

func (d Data[T]) use(call func(C.warpline_data) C.warpline_status) error {
	return d.handle.use(func(id C.uint64_t) C.warpline_status { return call(C.warpline_data{id}) })
}

// shape also serves to ask whether the handle is open.
func (d Data[T]) shape() (shape C.warpline_view, err error) {
	err = d.use(func(raw C.warpline_data) C.warpline_status { return C.warpline_data_shape(raw, &shape) })
	return shape, err
}

// refuse puts a bad handle before what is wrong with an argument, which may only follow from it.
func (d Data[T]) refuse(reason error) error {
	if _, err := d.shape(); err != nil {
		return err
	}
	return reason
}

// Len is the number of elements.
func (d Data[T]) Len() int { return d.length }

// Slice is a new handle to the elements [from:to]. Tasks on slices that do not overlap are independent, and the
// whole stays usable.
func (d Data[T]) Slice(from, to int) (Data[T], error) {
	if err := checkRange(from, to, d.length); err != nil {
		return Data[T]{}, d.refuse(err)
	}
	var part C.warpline_data
	err := d.use(func(raw C.warpline_data) C.warpline_status {
		return C.warpline_data_part(raw, C.size_t(from), C.size_t(to-from), 0, 1, &part)
	})
	return ownData[T](part, to-from, err)
}

// Chunks cuts the data into slices of size elements. The last may be shorter.
func (d Data[T]) Chunks(size int) ([]Data[T], error) {
	if size < 1 {
		return nil, errorf(ErrInvalid, "a chunk cannot have %d elements", size)
	}
	if d.length == 0 {
		return nil, d.refuse(nil)
	}
	parts := make([]C.warpline_data, (d.length-1)/size+1)
	err := d.use(func(raw C.warpline_data) C.warpline_status {
		return C.warpline_data_tiles(raw, C.size_t(size), 1, &parts[0], C.size_t(len(parts)))
	})
	if err != nil {
		return nil, err
	}
	chunks := make([]Data[T], len(parts))
	for i, part := range parts {
		chunks[i] = Data[T]{newHandle(part.id, releaseData), min(size, d.length-i*size)}
	}
	return chunks, nil
}

// Values copies the elements into a new slice, once the tasks that write them have finished. If one of those has
// failed, it returns that failure.
func (d Data[T]) Values() ([]T, error) {
	values := make([]T, d.length)
	if err := d.CopyTo(values); err != nil {
		return nil, err
	}
	return values, nil
}

// CopyTo is [Data.Values] into a slice of the same length.
func (d Data[T]) CopyTo(values []T) error {
	if err := checkSameLength(len(values), d.length); err != nil {
		return d.refuse(err)
	}
	return d.use(func(raw C.warpline_data) C.warpline_status {
		return C.warpline_go_data_read(raw, bytesOf(values), sizeOf[T](), C.size_t(len(values)))
	})
}

// CopyFrom sets the elements from a slice of the same length, once the earlier tasks on them have finished.
func (d Data[T]) CopyFrom(values []T) error {
	if err := checkSameLength(d.length, len(values)); err != nil {
		return d.refuse(err)
	}
	return d.use(func(raw C.warpline_data) C.warpline_status {
		return C.warpline_go_data_write(raw, bytesOf(values), sizeOf[T](), C.size_t(len(values)))
	})
}

// Close ends this handle, and does not wait. The elements are freed once no task and no other handle has them.
func (d Data[T]) Close() error { return d.handle.close() }
