// Bench times one case from Go on the first GPU, and prints a JSON object.
//
//	go run . chain | upload-small
package main

import (
	"encoding/json"
	"log"
	"os"
	"slices"

	"warpline"
)

// As in warpline-bench, these follow one round that warms up.
const rounds = 7

type result struct {
	Case            string  `json:"case"`
	Seconds         float64 `json:"seconds"`
	Baseline        string  `json:"baseline,omitempty"`
	BaselineSeconds float64 `json:"baseline_seconds,omitempty"`
	// The rounds behind the medians, in ascending order.
	Rounds         []float64 `json:"rounds"`
	BaselineRounds []float64 `json:"baseline_rounds,omitempty"`
}

var cases = map[string]func(*warpline.Runtime) result{"chain": chain, "upload-small": uploadSmall}

// median drops the round that warmed up, and also gives the others in order.
func median(seconds []float64) (float64, []float64) {
	warm := slices.Sorted(slices.Values(seconds[1:]))
	return warm[len(warm)/2], warm
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 || cases[os.Args[1]] == nil {
		log.Fatal("usage: bench chain | upload-small")
	}
	rt := must(warpline.NewRuntime(warpline.Settings{Devices: "cuda:0"}))
	measured := cases[os.Args[1]](rt)
	check(rt.Close())
	check(json.NewEncoder(os.Stdout).Encode(measured))
}

func check(err error) {
	if err != nil {
		log.Fatal("error: ", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// touch is an update on the device that does nothing. Afterwards only the device has the data.
func touch(rt *warpline.Runtime, data warpline.Data[uint32]) {
	check(rt.Submit(warpline.Task{
		Args: []warpline.Arg{data.Update()},
		GPU:  func(*warpline.GPU) error { return nil },
	}))
}
