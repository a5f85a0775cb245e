package warpline

// #include "bridge.h"
import "C"

import "sync"

// idleEndpoints has a *sync.Pool of handles for each Device. An endpoint serves one copy at a time, and costs too
// much to make for each. The collector releases those that stay idle.
var idleEndpoints sync.Map

func releaseEndpoint(id C.uint64_t) C.warpline_status {
	return C.warpline_endpoint_release(C.warpline_endpoint{id})
}

func withEndpoint(device Device, call func(C.warpline_endpoint) C.warpline_status) error {
	found, ok := idleEndpoints.Load(device)
	if !ok {
		found, _ = idleEndpoints.LoadOrStore(device, new(sync.Pool))
	}
	idle := found.(*sync.Pool)
	endpoint, ok := idle.Get().(*handle)
	if !ok {
		var made C.warpline_endpoint
		err := check(func() C.warpline_status { return C.warpline_endpoint_create(C.warpline_device(device), &made) })
		if err != nil {
			return err
		}
		endpoint = newHandle(made.id, releaseEndpoint)
	}
	defer idle.Put(endpoint)
	return endpoint.use(func(id C.uint64_t) C.warpline_status { return call(C.warpline_endpoint{id}) })
}
