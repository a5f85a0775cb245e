package warpline

// #include "bridge.h"
import "C"

import (
	"fmt"
	"runtime"
	"runtime/cgo"
	"strings"
	"unsafe"
)

// A Code is a kind of [Error]. Test for one with [errors.Is].
type Code int

const (
	// ErrInvalid means that an argument or a setting is wrong.
	ErrInvalid Code = C.WARPLINE_INVALID
	// ErrBadHandle means that a handle is zero, closed or freed.
	ErrBadHandle Code = C.WARPLINE_BAD_HANDLE
	// ErrNotAllowed means that the call cannot be made here or now, such as a wait inside a body.
	ErrNotAllowed Code = C.WARPLINE_NOT_ALLOWED
	// ErrTaskFailed means that a task has failed: the one that was waited for, or one that it depends on.
	ErrTaskFailed Code = C.WARPLINE_TASK_FAILED
	// ErrDeviceFailed means that a device or one of NVIDIA's libraries is missing, or has failed.
	ErrDeviceFailed Code = C.WARPLINE_DEVICE_FAILED
	// ErrWrongDevice means that memory of one device was used on another.
	ErrWrongDevice Code = C.WARPLINE_WRONG_DEVICE
	// ErrOutOfMemory means that the host or a device has no room.
	ErrOutOfMemory Code = C.WARPLINE_OUT_OF_MEMORY
	// ErrBadValues means that the values allow no right result, such as a field element that is too large.
	ErrBadValues Code = C.WARPLINE_BAD_VALUES
	// ErrFileFailed means that a file could not be written.
	ErrFileFailed Code = C.WARPLINE_FILE_FAILED
	// ErrInternal means a fault in Warpline itself.
	ErrInternal Code = C.WARPLINE_INTERNAL
)

var meanings = map[Code]string{
	ErrInvalid:      "invalid argument",
	ErrBadHandle:    "bad handle",
	ErrNotAllowed:   "not allowed here",
	ErrTaskFailed:   "task failed",
	ErrDeviceFailed: "device failed",
	ErrWrongDevice:  "wrong device",
	ErrOutOfMemory:  "out of memory",
	ErrBadValues:    "bad values",
	ErrFileFailed:   "file failed",
	ErrInternal:     "internal fault",
}

func (c Code) Error() string {
	if meaning, ok := meanings[c]; ok {
		return meaning
	}
	return fmt.Sprintf("error %d", int(c))
}

// An Error is a failure that Warpline reports. That of a failed task wraps what its body returned, or else a
// [PanicError] or [ErrGoexit].
type Error struct {
	Code    Code
	Message string
	cause   error
}

func (e *Error) Error() string { return e.Message }

// Is reports whether target is the error's code.
func (e *Error) Is(target error) bool { return target == e.Code }

// Unwrap returns the error of the body that failed, or nil.
func (e *Error) Unwrap() error { return e.cause }

func errorf(code Code, format string, values ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, values...)}
}

// check makes one call of the library. A failure's message belongs to the thread, so the goroutine must not move
// before it has been read.
func check(call func() C.warpline_status) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if status := call(); status != C.WARPLINE_OK {
		return lastError(status)
	}
	return nil
}

func lastError(status C.warpline_status) error {
	err := &Error{Code: Code(status), Message: C.GoString(C.warpline_error_message())}
	if cause := C.warpline_go_cause(); cause != 0 {
		err.cause = cgo.Handle(cause).Value().(error)
		// Another failure displaces it. Otherwise the thread would release it as it ends, when it cannot run Go.
		C.warpline_fail(nil)
	}
	return err
}

// report turns a callback's result into what it returns to the library.
func report(err error) C.int {
	if err == nil {
		return 0
	}
	// Sprint survives an Error method that panics.
	message, _ := cString(strings.ReplaceAll(fmt.Sprint(err), "\x00", `\0`), "")
	return C.int(C.warpline_go_fail(message, C.uintptr_t(cgo.NewHandle(err))))
}

// cString copies text within Go's memory, so that nothing needs freeing. It gives nil for no text.
func cString(text, what string) (*C.char, error) {
	if text == "" {
		return nil, nil
	}
	if strings.IndexByte(text, 0) >= 0 {
		return nil, errorf(ErrInvalid, "%s contains a NUL", what)
	}
	bytes := make([]byte, len(text)+1)
	copy(bytes, text)
	return (*C.char)(unsafe.Pointer(&bytes[0])), nil
}
