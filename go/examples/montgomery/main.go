// Montgomery converts field elements on several devices from many goroutines, and checks them with math/big. It
// exits with 0 if all are right. It uses the machine's GPUs, and adds simulated devices until there are three.
//
//	go run -race ./examples/montgomery
package main

import (
	"errors"
	"fmt"
	"log"
	"math/big"
	"math/rand/v2"
	"slices"

	"warpline"
)

const (
	minDevices = 3
	goroutines = 48
	batch      = 1000
)

// A scalar of BN254, with the least significant limb first.
type scalar [4]uint64

var modulus, _ = new(big.Int).SetString("30644e72e131a029b85045b68181585d2833e84879b9709143e1f593f0000001", 16)

func (s scalar) toBig() *big.Int {
	value := new(big.Int)
	for _, limb := range slices.Backward(s[:]) {
		value.Lsh(value, 64).Add(value, new(big.Int).SetUint64(limb))
	}
	return value
}

// toMontgomery converts scalars in place, on one device.
func toMontgomery(device warpline.Device, scalars []scalar) error {
	return warpline.RunOnDevice(device, func() error {
		onDevice, err := warpline.Alloc[scalar](device, len(scalars))
		if err != nil {
			return err
		}
		defer onDevice.Free()
		if err := onDevice.CopyFrom(scalars); err != nil {
			return err
		}
		if err := onDevice.ToMontgomery(warpline.BN254Scalar); err != nil {
			return err
		}
		return onDevice.CopyTo(scalars)
	})
}

func convertBatch(device warpline.Device) error {
	scalars := make([]scalar, batch)
	for i := range scalars {
		scalars[i] = scalar{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64() >> 3}
	}
	converted := slices.Clone(scalars)
	if err := toMontgomery(device, converted); err != nil {
		return err
	}
	for i, s := range scalars {
		expected := new(big.Int).Lsh(s.toBig(), 256)
		if expected.Mod(expected, modulus).Cmp(converted[i].toBig()) != 0 {
			return fmt.Errorf("scalar %d is wrong on %v", i, device)
		}
	}
	return nil
}

// misuse shows the error for memory of one device that is used on another.
func misuse(owner, other warpline.Device) error {
	scalars, err := warpline.Alloc[scalar](owner, 1)
	if err != nil {
		return err
	}
	defer scalars.Free()
	err = warpline.RunOnDevice(other, func() error { return scalars.ToMontgomery(warpline.BN254Scalar) })
	if !errors.Is(err, warpline.ErrWrongDevice) {
		return fmt.Errorf("the wrong device gave: %v", err)
	}
	fmt.Println("refused:", err)
	return nil
}

func run() error {
	devices, err := warpline.GPUs()
	for err == nil && len(devices) < minDevices {
		var device warpline.Device
		device, err = warpline.SimulateDevice()
		devices = append(devices, device)
	}
	if err != nil {
		return err
	}

	results := make(chan error)
	for i := range goroutines {
		go func() { results <- convertBatch(devices[i%len(devices)]) }()
	}
	for range goroutines {
		err = errors.Join(err, <-results)
	}
	if err != nil {
		return err
	}
	fmt.Printf("%d goroutines converted %d scalars each on %q\n", goroutines, batch, devices)
	return misuse(devices[0], devices[1])
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("error: ", err)
	}
}
