package warpline_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	. "warpline"
)

// changeThreads tempts the scheduler to move the goroutine: its thread is taken for good if it is not locked.
func changeThreads() {
	taken := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		close(taken)
	}()
	<-taken
	time.Sleep(time.Microsecond)
}

func TestAGoroutineKeepsItsDeviceInsideRunOnDeviceAndHasNoneOutside(t *testing.T) {
	onTwoDevices(t, func(t *testing.T, first, second Device) {
		var moves atomic.Int64
		succeeds(t, inGoroutines(16, func(index int) error {
			for round := range 10 {
				device := []Device{first, second}[(index+round)%2]
				err := RunOnDevice(device, func() error {
					thread := syscall.Gettid()
					changeThreads()
					if current, ok := CurrentDevice(); !ok || current != device || syscall.Gettid() != thread {
						return fmt.Errorf("a goroutine on %v moved, or has %v, %v", device, current, ok)
					}
					return nil
				})
				if err != nil {
					return err
				}
				thread := syscall.Gettid()
				changeThreads()
				if syscall.Gettid() != thread {
					moves.Add(1)
				}
				if current, ok := CurrentDevice(); ok {
					return fmt.Errorf("%v is current outside RunOnDevice", current)
				}
			}
			return nil
		}))
		if moves.Load() == 0 {
			t.Error("no goroutine moved, so they are still locked")
		}
	})
}

func TestRunOnDeviceRestoresTheOuterDeviceHoweverItEnds(t *testing.T) {
	onTwoDevices(t, func(t *testing.T, first, second Device) {
		own := errors.New("mine")
		for name, end := range map[string]func() error{
			"an error": func() error { return own },
			"a panic":  func() error { panic(own) },
			"Goexit":   func() error { runtime.Goexit(); return nil },
		} {
			after := make(chan Device)
			go RunOnDevice(first, func() error {
				defer func() {
					recover()
					current, _ := CurrentDevice()
					after <- current
				}()
				fails(t, RunOnDevice(second, end), own)
				return nil
			})
			if current := <-after; current != first {
				t.Errorf("%v is current after %s", current, name)
			}
		}
	})
}

func TestAnAbsentDeviceRunsNothing(t *testing.T) {
	for _, device := range []Device{1000, -100_000} {
		fails(t, RunOnDevice(device, func() error { panic("it ran") }), ErrDeviceFailed)
		fails(t, errorOf(Alloc[byte](device, 1)), ErrDeviceFailed)
	}
	fails(t, RunOnDevice(must(SimulateDevice()), nil), ErrInvalid)
}

func TestGoroutinesThatMoveGetTheirOwnMessagesAndTheirOwnElements(t *testing.T) {
	onTwoDevices(t, func(t *testing.T, first, second Device) {
		rt := newRuntime(t, "cpu")
		succeeds(t, inGoroutines(16, func(index int) error {
			slice := must(Alloc[int]([]Device{first, second}[index%2], 2))
			defer slice.Free()
			for round := range 10 {
				sent, found := []int{index, round}, make([]int, 2)
				err := slice.CopyFrom(sent)
				changeThreads()
				if err = errors.Join(err, slice.CopyTo(found)); err != nil || !slices.Equal(found, sent) {
					return fmt.Errorf("sent %v, and found %v: %v", sent, found, err)
				}
				name := fmt.Sprint("counter", sent)
				fails(t, errorOf(rt.Counter(name)), ErrInvalid, name)
			}
			return nil
		}))
	})
}

func TestASliceOnAnotherDeviceIsAnErrorThatNamesBoth(t *testing.T) {
	onTwoDevices(t, func(t *testing.T, first, second Device) {
		own := must(Alloc[[8]uint32](first, 4))
		defer own.Free()
		foreign := must(DeviceSliceAt[[8]uint32](must(own.Pointer()), 4))
		for _, slice := range []DeviceSlice[[8]uint32]{own, foreign, must(foreign.Slice(0, 4))} {
			if slice.Device() != first {
				t.Errorf("a slice of %v is on %v", first, slice.Device())
			}
			succeeds(t, RunOnDevice(second, func() error {
				values := make([][8]uint32, 4)
				for _, err := range []error{
					slice.CopyFrom(values), slice.CopyTo(values), errorOf(slice.Pointer()), slice.ToMontgomery(BN254Scalar),
				} {
					fails(t, err, ErrWrongDevice, first.String(), second.String())
				}
				return nil
			}))
		}
	})
}

func TestAForeignPointerMustLieInOneAllocationOfADevice(t *testing.T) {
	onTwoDevices(t, func(t *testing.T, device, _ Device) {
		own := must(Alloc[uint32](device, 4))
		defer own.Free()
		first := must(own.Pointer())
		fails(t, errorOf(DeviceSliceAt[uint32](first, 1<<40)), ErrInvalid)
		fails(t, errorOf(DeviceSliceAt[uint32](first, -1)), ErrInvalid)
		fails(t, errorOf(DeviceSliceAt[uint32](unsafe.Add(first, 1), 1)), ErrInvalid, "aligned")
		fails(t, errorOf(DeviceSliceAt[uint32](nil, 1)), ErrInvalid)
		fails(t, errorOf(DeviceSliceAt[uint32](unsafe.Pointer(new(uint32)), 1)), ErrInvalid)

		succeeds(t, must(DeviceSliceAt[uint32](first, 4)).Free())
		succeeds(t, own.CopyFrom([]uint32{1, 2, 3, 4}))
	})
}

func TestSubSlicesShareMemoryAndCopyBetweenDevices(t *testing.T) {
	onTwoDevices(t, func(t *testing.T, device, _ Device) {
		other := device
		if device < 0 {
			other = must(SimulateDevice())
		}
		whole, part := must(Alloc[int16](device, 5)), must(Alloc[int16](other, 2))
		// The array lies beside a pointer, which cgo's check must not trip over.
		host := &struct {
			values [5]int16
			other  *int
		}{[5]int16{1, 2, 3, 4, 5}, new(int)}
		succeeds(t, whole.CopyFrom(host.values[:]))
		succeeds(t, part.CopyFrom([]int16{8, 9}))
		succeeds(t, must(whole.Slice(2, 4)).CopyFromDevice(part))
		succeeds(t, must(whole.Slice(5, 5)).CopyFrom(nil))
		succeeds(t, must(Alloc[int16](device, 0)).CopyTo(nil))
		succeeds(t, whole.CopyTo(host.values[:]))
		if host.values != [5]int16{1, 2, 8, 9, 5} {
			t.Error(host.values)
		}
		fails(t, errorOf(whole.Slice(3, 6)), ErrInvalid, "[3:6]")
		fails(t, whole.CopyFrom(make([]int16, 4)), ErrInvalid, "4 elements into 5")
		fails(t, whole.CopyFromDevice(part), ErrInvalid, "2 elements into 5")
		fails(t, errorOf(Alloc[byte](device, 1<<50)), ErrOutOfMemory)
	})
}

func TestFreeingASliceThatIsInUseEndsOnlyLaterCalls(t *testing.T) {
	onTwoDevices(t, func(t *testing.T, device, _ Device) {
		slice, copies := must(Alloc[byte](device, 4<<16)), atomic.Int64{}
		succeeds(t, inGoroutines(4, func(index int) error {
			part, err := slice.Slice(index<<16, (index+1)<<16)
			for values := make([]byte, 1<<16); err == nil; err = part.CopyFrom(values) {
				if copies.Add(1) == 50 {
					slice.Free()
				}
			}
			fails(t, err, ErrBadHandle, "freed")
			return nil
		}))
	})
}
