package warpline

// #include "bridge.h"
import "C"

import (
	"cmp"
	"runtime"
	"runtime/cgo"
	"unsafe"
)

// A Collection is the vectors from one [Upload].
type Collection[T any] struct {
	handle *handle
	length int
}

func releaseCollection(id C.uint64_t) C.warpline_status {
	return C.warpline_collection_release(C.warpline_collection{id})
}

// Upload copies many slices to a device in a few large copies, and waits for that. The slices are yours again when
// it returns. [Anywhere] is the first device, or else the CPU.
func Upload[T any](rt *Runtime, slices [][]T, place Place) (Collection[T], error) {
	if err := cmp.Or(checkElements[T](0), place.check(), checkCallbacksRun()); err != nil {
		return Collection[T]{}, err
	}
	// C may see only pinned slices, and pinning a small one takes about as long as sending it to a GPU. So C sees
	// none: its threads call back for each large buffer, which Go fills.
	context := cgo.NewHandle(reader(func(index, offset int, buffer []byte) {
		for ; len(buffer) > 0; index, offset = index+1, 0 {
			first, size := unsafe.Pointer(bytesOf(slices[index])), len(slices[index])*int(sizeOf[T]())
			buffer = buffer[copy(buffer, unsafe.Slice((*byte)(first), size)[offset:]):]
		}
	}))
	defer context.Delete()
	// The spare one gives an empty list an address.
	lengths := make([]C.size_t, len(slices)+1)
	for i := range slices {
		lengths[i] = C.size_t(len(slices[i]))
	}

	var made C.warpline_collection
	load := func() error {
		return rt.use(func(raw C.warpline_runtime) C.warpline_status {
			count := C.size_t(len(slices))
			return C.warpline_go_load(raw, sizeOf[T](), &lengths[0], count, C.uintptr_t(context), place.number, &made)
		})
	}
	var err error
	if len(slices) < manySlices {
		err = load()
	} else {
		err = onWarmThread(load)
	}
	if err != nil {
		return Collection[T]{}, err
	}
	return Collection[T]{newHandle(made.id, releaseCollection), len(slices)}, nil
}

// From here on, the page faults that a warm thread saves cost more than the switch to it.
const manySlices = 4096

// A reader is a warpline_reader.
type reader func(index, offset int, buffer []byte)

// Len is the number of vectors.
func (c Collection[T]) Len() int { return c.length }

// At makes a handle to the vector that was slices[index].
func (c Collection[T]) At(index int) (Data[T], error) {
	if index < 0 {
		return Data[T]{}, errorf(ErrInvalid, "a collection of %d has no vector %d", c.length, index)
	}
	var made C.warpline_data
	var shape C.warpline_view
	err := c.handle.use(func(id C.uint64_t) C.warpline_status {
		if status := C.warpline_collection_get(C.warpline_collection{id}, C.size_t(index), &made); status != C.WARPLINE_OK {
			return status
		}
		return C.warpline_data_shape(made, &shape)
	})
	return ownData[T](made, int(shape.rows), err)
}

// Close ends this handle. Those from [Collection.At] stay valid.
func (c Collection[T]) Close() error { return c.handle.close() }

// Download brings many vectors to the host in a few large copies, and waits for that. Reading them then makes no
// further copy from a device.
func Download[T any](rt *Runtime, vectors []Data[T]) error {
	// The spare one gives an empty list an address.
	list := make([]C.warpline_data, len(vectors)+1)
	for i, vector := range vectors {
		list[i].id = vector.handle.peek()
	}
	defer runtime.KeepAlive(vectors)
	return rt.use(func(raw C.warpline_runtime) C.warpline_status {
		return C.warpline_download(raw, &list[0], C.size_t(len(vectors)))
	})
}
