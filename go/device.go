package warpline

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
)

// A Device is a GPU's CUDA ordinal, or a negative number for a simulated device.
type Device int32

// String names the device as errors do.
func (d Device) String() string {
	if d < 0 {
		return fmt.Sprintf("simulated device %d", -1-int(d))
	}
	return fmt.Sprintf("cuda:%d", int(d))
}

// GPUs lists the machine's GPUs. Without a driver there are none.
func GPUs() ([]Device, error) {
	var count C.size_t
	if err := check(func() C.warpline_status { return C.warpline_gpu_count(&count) }); err != nil {
		return nil, err
	}
	all := make([]Device, count)
	for i := range all {
		all[i] = Device(i)
	}
	return all, nil
}

// SimulateDevice makes a device for tests, which needs no GPU and lasts as long as the process.
func SimulateDevice() (Device, error) {
	var device C.warpline_device
	err := check(func() C.warpline_status { return C.warpline_device_simulate(&device) })
	return Device(device), err
}

// RunOnDevice calls f with the goroutine locked to its thread, and the device current on that thread, also for CUDA
// calls of your own. It restores both however f ends, and returns f's error. Calls nest.
//
// Goroutines that f starts have no current device.
func RunOnDevice(device Device, f func() error) (err error) {
	if f == nil {
		return errorf(ErrInvalid, "the function to run on %v is nil", device)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := check(func() C.warpline_status { return C.warpline_device_enter(C.warpline_device(device)) }); err != nil {
		return err
	}
	defer func() {
		if failure := check(func() C.warpline_status { return C.warpline_device_leave() }); failure != nil {
			err = errors.Join(err, failure)
		}
	}()
	return f()
}

// CurrentDevice gives the device of the innermost [RunOnDevice] or GPU body that this goroutine is in, if any.
func CurrentDevice() (device Device, ok bool) {
	var current C.warpline_device
	ok = bool(C.warpline_device_current(&current))
	return Device(current), ok
}
