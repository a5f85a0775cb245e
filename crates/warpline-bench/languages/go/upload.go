package main

import (
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"warpline"
)

const (
	vectors = 106_702
	// 4 KiB.
	vectorLength = 1024
)

// uploadSmall is from many separate slices to resident vectors. Its baseline is warpline-bench's own case.
func uploadSmall(rt *warpline.Runtime) result {
	var seconds []float64
	var fresh [][]uint32
	var resident warpline.Collection[uint32]
	for round := range uint64(1 + rounds) {
		check(resident.Close())
		fresh = randomVectors(round)

		began := time.Now()
		resident = must(warpline.Upload(rt, fresh, warpline.Anywhere))
		seconds = append(seconds, time.Since(began).Seconds())
	}
	checkResident(rt, resident, fresh)
	measured := result{Case: "go/upload-small"}
	measured.Seconds, measured.Rounds = median(seconds)
	return measured
}

func randomVectors(seed uint64) [][]uint32 {
	random, all := rand.NewPCG(seed, 0), make([][]uint32, vectors)
	for i := range all {
		all[i] = make([]uint32, vectorLength)
		for j := range all[i] {
			all[i][j] = uint32(random.Uint64())
		}
	}
	return all
}

// The updates invalidate any copy on the host, so what is read has been downloaded.
func checkResident(rt *warpline.Runtime, resident warpline.Collection[uint32], expected [][]uint32) {
	sent, received := must(rt.Counter("bytes_to_device")), must(rt.Counter("bytes_to_host"))
	all := make([]warpline.Data[uint32], resident.Len())
	for i := range all {
		all[i] = must(resident.At(i))
		touch(rt, all[i])
	}
	check(warpline.Download(rt, all))
	found := make([]uint32, vectorLength)
	for i, data := range all {
		check(data.CopyTo(found))
		if !slices.Equal(found, expected[i]) {
			log.Fatalf("error: vector %d on the device differs from its slice", i)
		}
	}
	sent, received = must(rt.Counter("bytes_to_device"))-sent, must(rt.Counter("bytes_to_host"))-received
	if sent != 0 || received != vectors*vectorLength*4 {
		log.Fatalf("error: the vectors were not resident: checking sent %d bytes and received %d", sent, received)
	}
}
