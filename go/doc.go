// Package warpline runs tasks on CPUs and NVIDIA GPUs, through Warpline's C library.
//
// It has two levels. A [Runtime] runs each [Task] after the earlier ones whose accesses conflict with its own, and
// moves [Data] to where it runs. [RunOnDevice] and [DeviceSlice] need no runtime, and are for programs that call
// CUDA themselves.
//
// # Handles
//
// Any goroutine may use a handle, and its copies are the same handle. Using one that is zero or closed gives
// [ErrBadHandle], and closing it does nothing. Submitted tasks keep what they need, so a handle may be closed while
// they run. The collector closes a handle that is forgotten, but it cannot see how much memory that holds: close
// large data yourself.
//
// # Elements
//
// An element may be of any type that has a size and holds no pointers: numbers, and arrays and structs of them.
// Any other gives [ErrInvalid].
package warpline

// #cgo pkg-config: warpline
import "C"
