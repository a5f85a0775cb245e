package warpline

// #include <stdlib.h>
// #include "bridge.h"
import "C"

import (
	"runtime"
	"sync"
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
	if err := checkElements[T](0); err != nil {
		return Collection[T]{}, err
	}
	// The list is in C's memory, which may hold pinned pointers. In Go's, cgo would check each of them again.
	list := (*C.warpline_view)(C.calloc(C.size_t(max(len(slices), 1)), C.sizeof_warpline_view))
	if list == nil {
		return Collection[T]{}, errorf(ErrOutOfMemory, "there is no memory to list %d slices", len(slices))
	}
	defer C.free(unsafe.Pointer(list))
	views := unsafe.Slice(list, len(slices))

	pinners := make([]runtime.Pinner, max(1, min(len(slices)/slicesPerPinner, runtime.GOMAXPROCS(0))))
	inParallel(len(pinners), func(share int) {
		for i := len(slices) * share / len(pinners); i < len(slices)*(share+1)/len(pinners); i++ {
			view, length := &views[i], C.size_t(len(slices[i]))
			view.element_size, view.rows, view.cols, view.pitch = sizeOf[T](), length, 1, length
			if first := bytesOf(slices[i]); first != nil {
				pinners[share].Pin(first)
				view.data = unsafe.Pointer(first)
			}
		}
	})
	defer inParallel(len(pinners), func(share int) { pinners[share].Unpin() })

	var made C.warpline_collection
	err := rt.use(func(raw C.warpline_runtime) C.warpline_status {
		return C.warpline_upload_arrays(raw, list, C.size_t(len(slices)), place.number, &made)
	})
	if err != nil {
		return Collection[T]{}, err
	}
	return Collection[T]{newHandle(made.id, releaseCollection), len(slices)}, nil
}

// Pinning and unpinning a slice take about as long as sending 4 KiB to a GPU, so long lists are shared among
// goroutines. This many slices repay starting one.
const slicesPerPinner = 4096

func inParallel(shares int, work func(share int)) {
	var others sync.WaitGroup
	for share := 1; share < shares; share++ {
		others.Add(1)
		go func() {
			defer others.Done()
			work(share)
		}()
	}
	work(0)
	others.Wait()
}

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
