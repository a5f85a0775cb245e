package warpline_test

import (
	"slices"
	"testing"

	. "warpline"
)

// 2^256 modulo the order of BN254, which is 1 in Montgomery form.
var montgomeryOne = [4]uint64{0xac96341c4ffffffb, 0x36fc76959f60cd29, 0x666ea36f7879462e, 0x0e0a77c19a07df2f}

var tooLarge = [4]uint64{3: 1 << 63}

func TestASliceIsConvertedWholeOrNotAtAll(t *testing.T) {
	onEach(t, everywhere, func(t *testing.T, rt *Runtime) {
		places := []Place{OnCPU}
		for index := range rt.Devices() {
			places = append(places, OnDevice(index))
		}
		canonical := slices.Repeat([][4]uint64{{1}, {0}}, 500)
		values := slices.Clone(canonical)
		succeeds(t, ToMontgomery(rt, BN254Scalar, values, places...))
		if !slices.Equal(values, slices.Repeat([][4]uint64{montgomeryOne, {0}}, 500)) {
			t.Errorf("%x", values[0])
		}
		succeeds(t, FromMontgomery(rt, BN254Scalar, values))

		values[700], canonical[700] = tooLarge, tooLarge
		data := must(NewData(rt, values))
		fails(t, data.ToMontgomery(BN254Scalar), ErrBadValues, "element 700")
		holds(t, data, canonical...)
		succeeds(t, ToMontgomery[[4]uint64](rt, BN254Scalar, nil))
	})
}

func TestADeviceSliceConvertsOnlyItsOwnElements(t *testing.T) {
	onTwoDevices(t, func(t *testing.T, device, _ Device) {
		values, whole := [][4]uint64{{1}, {1}, tooLarge}, must(Alloc[[4]uint64](device, 3))
		defer whole.Free()
		has := func(expected ...[4]uint64) {
			if err := whole.CopyTo(values); err != nil || !slices.Equal(values, expected) {
				t.Errorf("%x: %v", values, err)
			}
		}
		succeeds(t, whole.CopyFrom(values))
		fails(t, whole.ToMontgomery(BN254Scalar), ErrBadValues, "element 2")
		middle := must(whole.Slice(1, 2))
		succeeds(t, middle.ToMontgomery(BN254Scalar))
		has([4]uint64{1}, montgomeryOne, tooLarge)
		succeeds(t, middle.FromMontgomery(BN254Scalar))
		has([4]uint64{1}, [4]uint64{1}, tooLarge)
	})
}

// convertsAs checks that the library agrees with the size of T, and that there and back is the identity.
func convertsAs[T comparable](t *testing.T, rt *Runtime, one T, layouts ...Layout) {
	for _, layout := range layouts {
		values := []T{one}
		succeeds(t, ToMontgomery(rt, layout, values))
		converted := values[0]
		succeeds(t, FromMontgomery(rt, layout, values))
		if converted == one || values[0] != one {
			t.Errorf("%v became %v, and then %v", layout, converted, values[0])
		}
	}
}

func TestEachLayoutTakesElementsOfItsOwnSizeAndNoOther(t *testing.T) {
	rt := newRuntime(t, "cpu")
	convertsAs(t, rt, [8]uint32{1}, BN254Scalar, BLS12377Scalar, BLS12381Scalar, GrumpkinScalar)
	convertsAs(t, rt, [12]uint32{1}, BW6761Scalar)
	convertsAs(t, rt, [16]uint32{1}, BN254G1Affine, GrumpkinG1Affine)
	convertsAs(t, rt, [24]uint32{1}, BN254G1Projective, GrumpkinG1Projective, BLS12377G1Affine, BLS12381G1Affine)
	convertsAs(t, rt, [32]uint32{1}, BN254G2Affine)
	convertsAs(t, rt, [36]uint32{1}, BLS12377G1Projective, BLS12381G1Projective)
	convertsAs(t, rt, [48]uint32{1}, BN254G2Projective, BLS12377G2Affine, BLS12381G2Affine, BW6761G1Affine, BW6761G2Affine)
	convertsAs(t, rt, [72]uint32{1}, BLS12377G2Projective, BLS12381G2Projective, BW6761G1Projective, BW6761G2Projective)

	fails(t, ToMontgomery(rt, BN254Scalar, make([]uint32, 8)), ErrInvalid, "uint32 have 4 bytes, and the layout has 32")
	fails(t, ToMontgomery(rt, Layout{}, make([][8]uint32, 1)), ErrInvalid)
}
