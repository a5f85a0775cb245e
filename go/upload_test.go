package warpline_test

import (
	"slices"
	"testing"

	. "warpline"
)

func TestUploadedSlicesAreResidentAndTravelInAFewCopies(t *testing.T) {
	onEach(t, everywhere, func(t *testing.T, rt *Runtime) {
		// Some are empty, and some share an array.
		shared, all := []uint32{1, 2, 3}, make([][]uint32, 10_000)
		for i := range all {
			all[i] = [][]uint32{nil, shared, shared[1:], {uint32(i), 5}}[i%4]
		}
		resident := must(Upload(rt, all, Anywhere))
		sent := must(rt.Counter("bytes_to_device"))
		vectors := make([]Data[uint32], resident.Len())
		for i := range vectors {
			vectors[i] = must(resident.At(i))
		}
		fails(t, errorOf(resident.At(len(all))), ErrInvalid)
		fails(t, errorOf(resident.At(-1)), ErrInvalid)
		succeeds(t, resident.Close())

		succeeds(t, rt.Submit(step(vectors[3], 1)))
		all[3] = []uint32{10, 16}
		succeeds(t, Download(rt, vectors))
		for i, vector := range vectors {
			holds(t, vector, all[i]...)
		}
		if now, copies := must(rt.Counter("bytes_to_device")), must(rt.Counter("copies")); now != sent || copies > 10 {
			t.Errorf("%d more bytes were sent, and there were %d copies", now-sent, copies)
		}
		if empty := must(Upload[byte](rt, nil, Anywhere)); empty.Len() != 0 {
			t.Error(empty.Len())
		}
	})
}

func TestSlicesThatSpanSeveralBuffersArriveWholeFromManyGoroutines(t *testing.T) {
	onEach(t, everywhere, func(t *testing.T, rt *Runtime) {
		succeeds(t, inGoroutines(3, func(index int) error {
			// Elements of three bytes do not divide a buffer.
			long := make([][3]byte, 2_000_003)
			for i := range long {
				long[i] = [3]byte{byte(i), byte(i >> 8), byte(i>>16 + index)}
			}
			all := append([][][3]byte{nil, long[:1], long, nil, long[7:1000]}, slices.Repeat([][][3]byte{long[9:11]}, 5000)...)
			resident, err := Upload(rt, all, Anywhere)
			if err != nil {
				return err
			}
			for _, i := range []int{0, 1, 2, 3, 4, 5, 5004} {
				if !slices.Equal(must(must(resident.At(i)).Values()), all[i]) {
					t.Errorf("vector %d differs", i)
				}
			}
			return resident.Close()
		}))
	})
}

func TestAnUploadInsideABodyOrARecordingIsRefusedAndDoesNotHang(t *testing.T) {
	onEach(t, []string{"cpu", "sim:1"}, func(t *testing.T, rt *Runtime) {
		for _, count := range []int{1, 10_000} {
			upload := func() error { return errorOf(Upload(rt, slices.Repeat([][]int{{1}}, count), Anywhere)) }
			succeeds(t, rt.Submit(Task{CPU: func(*CPU) error { return upload() }}))
			fails(t, rt.Wait(), ErrNotAllowed)
			fails(t, errorOf(rt.Record(upload)), ErrNotAllowed)
		}
	})
}
