package warpline

// #include "bridge.h"
import "C"

import (
	"cmp"
	"reflect"
)

// A Layout says which scalars or curve points some elements are. Their Go type may be any of the right size, such
// as [8]uint32 or [4]uint64 for a [BN254Scalar].
//
// Limbs are little-endian. A point is x, y and, if it is projective, z. A coordinate in Fq2 is c0 and then c1.
type Layout struct {
	curve   C.warpline_curve
	element C.warpline_element
	size    int
}

// The layouts of each curve.
var (
	BN254Scalar       = Layout{C.WARPLINE_BN254, C.WARPLINE_SCALAR, 32}
	BN254G1Affine     = Layout{C.WARPLINE_BN254, C.WARPLINE_G1_AFFINE, 64}
	BN254G1Projective = Layout{C.WARPLINE_BN254, C.WARPLINE_G1_PROJECTIVE, 96}
	BN254G2Affine     = Layout{C.WARPLINE_BN254, C.WARPLINE_G2_AFFINE, 128}
	BN254G2Projective = Layout{C.WARPLINE_BN254, C.WARPLINE_G2_PROJECTIVE, 192}

	BLS12377Scalar       = Layout{C.WARPLINE_BLS12_377, C.WARPLINE_SCALAR, 32}
	BLS12377G1Affine     = Layout{C.WARPLINE_BLS12_377, C.WARPLINE_G1_AFFINE, 96}
	BLS12377G1Projective = Layout{C.WARPLINE_BLS12_377, C.WARPLINE_G1_PROJECTIVE, 144}
	BLS12377G2Affine     = Layout{C.WARPLINE_BLS12_377, C.WARPLINE_G2_AFFINE, 192}
	BLS12377G2Projective = Layout{C.WARPLINE_BLS12_377, C.WARPLINE_G2_PROJECTIVE, 288}

	BLS12381Scalar       = Layout{C.WARPLINE_BLS12_381, C.WARPLINE_SCALAR, 32}
	BLS12381G1Affine     = Layout{C.WARPLINE_BLS12_381, C.WARPLINE_G1_AFFINE, 96}
	BLS12381G1Projective = Layout{C.WARPLINE_BLS12_381, C.WARPLINE_G1_PROJECTIVE, 144}
	BLS12381G2Affine     = Layout{C.WARPLINE_BLS12_381, C.WARPLINE_G2_AFFINE, 192}
	BLS12381G2Projective = Layout{C.WARPLINE_BLS12_381, C.WARPLINE_G2_PROJECTIVE, 288}

	BW6761Scalar       = Layout{C.WARPLINE_BW6_761, C.WARPLINE_SCALAR, 48}
	BW6761G1Affine     = Layout{C.WARPLINE_BW6_761, C.WARPLINE_G1_AFFINE, 192}
	BW6761G1Projective = Layout{C.WARPLINE_BW6_761, C.WARPLINE_G1_PROJECTIVE, 288}
	BW6761G2Affine     = Layout{C.WARPLINE_BW6_761, C.WARPLINE_G2_AFFINE, 192}
	BW6761G2Projective = Layout{C.WARPLINE_BW6_761, C.WARPLINE_G2_PROJECTIVE, 288}

	GrumpkinScalar       = Layout{C.WARPLINE_GRUMPKIN, C.WARPLINE_SCALAR, 32}
	GrumpkinG1Affine     = Layout{C.WARPLINE_GRUMPKIN, C.WARPLINE_G1_AFFINE, 64}
	GrumpkinG1Projective = Layout{C.WARPLINE_GRUMPKIN, C.WARPLINE_G1_PROJECTIVE, 96}
)

// Size is the bytes of one element.
func (l Layout) Size() int { return l.size }

func conversionOf[T any](layout Layout, direction C.warpline_direction) (C.warpline_conversion, error) {
	conversion := C.warpline_conversion{curve: layout.curve, element: layout.element, direction: direction}
	if size := int(sizeOf[T]()); size != layout.size {
		return conversion, errorf(ErrInvalid, "elements of type %v have %d bytes, and the layout has %d",
			reflect.TypeFor[T](), size, layout.size)
	}
	return conversion, nil
}

// ToMontgomery converts the elements in place. It changes all of them or, if a value is not below the modulus, none:
// then it gives [ErrBadValues]. It follows the work that is queued on CUDA's default stream.
func (s DeviceSlice[T]) ToMontgomery(layout Layout) error {
	return s.convert(layout, C.WARPLINE_TO_MONTGOMERY)
}

// FromMontgomery is the inverse of [DeviceSlice.ToMontgomery].
func (s DeviceSlice[T]) FromMontgomery(layout Layout) error {
	return s.convert(layout, C.WARPLINE_FROM_MONTGOMERY)
}

func (s DeviceSlice[T]) convert(layout Layout, direction C.warpline_direction) error {
	return s.memory.use(func() error {
		conversion, err := conversionOf[T](layout, direction)
		if err != nil || s.length == 0 {
			return err
		}
		return check(func() C.warpline_status {
			device := C.warpline_device(s.memory.device)
			return C.warpline_convert_on_device(conversion, device, nil, s.first, sizeOf[T](), C.size_t(s.length))
		})
	})
}

// ToMontgomery converts the elements in place by tasks, and waits for that. The work is split among the places.
// With none, the runtime chooses. It changes all elements or, if a value is not below the modulus, none: then it
// gives [ErrBadValues].
func (d Data[T]) ToMontgomery(layout Layout, places ...Place) error {
	return d.convert(layout, C.WARPLINE_TO_MONTGOMERY, places)
}

// FromMontgomery is the inverse of [Data.ToMontgomery].
func (d Data[T]) FromMontgomery(layout Layout, places ...Place) error {
	return d.convert(layout, C.WARPLINE_FROM_MONTGOMERY, places)
}

func (d Data[T]) convert(layout Layout, direction C.warpline_direction, places []Place) error {
	conversion, err := conversionOf[T](layout, direction)
	for _, place := range places {
		err = cmp.Or(err, place.check())
	}
	if err != nil {
		return err
	}
	var first *C.warpline_place
	if len(places) > 0 {
		first = &places[0].number
	}
	return d.use(func(raw C.warpline_data) C.warpline_status {
		return C.warpline_convert(conversion, raw, first, C.size_t(len(places)))
	})
}

// ToMontgomery is [Data.ToMontgomery] for a Go slice, which it copies there and back.
func ToMontgomery[T any](rt *Runtime, layout Layout, values []T, places ...Place) error {
	return convertSlice(rt, layout, C.WARPLINE_TO_MONTGOMERY, values, places)
}

// FromMontgomery is the inverse of [ToMontgomery].
func FromMontgomery[T any](rt *Runtime, layout Layout, values []T, places ...Place) error {
	return convertSlice(rt, layout, C.WARPLINE_FROM_MONTGOMERY, values, places)
}

func convertSlice[T any](rt *Runtime, layout Layout, direction C.warpline_direction, values []T, places []Place) error {
	data, err := NewData(rt, values)
	if err != nil {
		return err
	}
	defer data.Close()
	if err := data.convert(layout, direction, places); err != nil {
		return err
	}
	return data.CopyTo(values)
}
