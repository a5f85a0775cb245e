package main

/*
#cgo CFLAGS: -std=gnu11
#cgo LDFLAGS: -ldl
#cgo nocallback launch
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

typedef int (*launcher)(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared,
                        void *stream, void **arguments, void **extra);

static void *cuda, *function, *stream;
static launcher launch_kernel;

// Calls a function of a library. Each that is used here takes only integers and pointers.
#define CALL(library, name, ...) ((int (*)())dlsym(library, #name))(__VA_ARGS__)

// Gives null, or what failed.
static const char *open_driver(const char *name, const char *source) {
    void *nvrtc = dlopen("libnvrtc.so.13", RTLD_NOW | RTLD_NOLOAD), *program, *module;
    if (!nvrtc) nvrtc = dlopen("libnvrtc.so.12", RTLD_NOW | RTLD_NOLOAD);
    if (!nvrtc || !(cuda = dlopen("libcuda.so.1", RTLD_NOW))) return "dlopen";
    size_t size;
    if (CALL(nvrtc, nvrtcCreateProgram, &program, source, name, 0, NULL, NULL) ||
        CALL(nvrtc, nvrtcCompileProgram, program, 0, NULL) || CALL(nvrtc, nvrtcGetPTXSize, program, &size))
        return "NVRTC";
    char *ptx = malloc(size);
    int failed = !ptx || CALL(nvrtc, nvrtcGetPTX, program, ptx) || CALL(cuda, cuModuleLoadData, &module, ptx) ||
                 CALL(cuda, cuModuleGetFunction, &function, module, name);
    free(ptx);
    CALL(nvrtc, nvrtcDestroyProgram, &program);
    if (failed) return "loading the kernel";
    launch_kernel = (launcher)dlsym(cuda, "cuLaunchKernel");
    enum { NON_BLOCKING = 1 };
    return CALL(cuda, cuStreamCreate, &stream, NON_BLOCKING) ? "cuStreamCreate" : NULL;
}

static int launch(unsigned threads, uintptr_t x, unsigned step) {
    void *arguments[] = {&x, &step};
    return launch_kernel(function, 1, 1, 1, threads, 1, 1, 0, stream, arguments, NULL);
}

static int synchronize(void) { return CALL(cuda, cuStreamSynchronize, stream); }
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// A driver launches one kernel on a stream of its own, straight through libcuda. A context must be current.
type driver struct{}

func openDriver(name, source string) (*driver, error) {
	cName, cSource := C.CString(name), C.CString(source)
	defer C.free(unsafe.Pointer(cName))
	defer C.free(unsafe.Pointer(cSource))
	if step := C.open_driver(cName, cSource); step != nil {
		return nil, fmt.Errorf("%s failed for the baseline", C.GoString(step))
	}
	return &driver{}, nil
}

func (*driver) launch(threads int, x unsafe.Pointer, step uint32) error {
	return failure("cuLaunchKernel", C.launch(C.uint(threads), C.uintptr_t(uintptr(x)), C.uint(step)))
}

func (*driver) synchronize() error { return failure("cuStreamSynchronize", C.synchronize()) }

func failure(call string, code C.int) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("%s gave error %d", call, code)
}
