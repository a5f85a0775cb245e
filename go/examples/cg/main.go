// Cg solves Poisson's equation on a square by conjugate gradients: small tasks on slabs of rows, with halos, sums,
// and a test on the host in each iteration. It exits with 0 if the result is right.
//
//	go run ./examples/cg [auto | cpu | cuda | sim:N]
package main

import (
	_ "embed"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"time"

	"warpline"
)

const (
	side       = 256
	points     = side * side
	slabs      = 16
	slabPoints = points / slabs
	// For the residual's norm, relative to that of the right-hand side, which is all ones.
	tolerance     = 1e-8
	maxIterations = 2000
)

//go:embed kernels.cu
var source string

var (
	applyKernel   = must(warpline.KernelFromSource("apply", source))
	advanceKernel = must(warpline.KernelFromSource("advance", source))
	turnKernel    = must(warpline.KernelFromSource("turn", source))
	rollKernel    = must(warpline.KernelFromSource("roll", source))

	sum = warpline.Sum[float64]()
)

type vector = warpline.Data[float64]

// laplacian is one element of Av, where v is whole rows, and zero beyond them.
func laplacian(v []float64, at int) float64 {
	result := 4 * v[at]
	if at >= side {
		result -= v[at-side]
	}
	if at+side < len(v) {
		result -= v[at+side]
	}
	if at%side > 0 {
		result -= v[at-1]
	}
	if at%side+1 < side {
		result -= v[at+1]
	}
	return result
}

// apply sets q = Ap, and adds to p·q. The slab starts at offset in p, which has its halo too.
func apply(p vector, offset int, q, pq vector) warpline.Task {
	return warpline.Task{
		Kernel: applyKernel,
		Shape:  warpline.Threads(slabPoints),
		Args: []warpline.Arg{
			p.Read(), q.Write(), pq.Reduce(sum),
			warpline.Int32(int32(offset)), warpline.Int32(int32(p.Len())), warpline.Int32(side),
		},
		CPU: func(cpu *warpline.CPU) error {
			p, q, pq := p.In(cpu), q.In(cpu), pq.In(cpu)
			for i := range q {
				q[i] = laplacian(p, offset+i)
				pq[0] += p[offset+i] * q[i]
			}
			return nil
		},
	}
}

// advance steps x along p, and adds to the next r·r.
func advance(rr, pq, p, q, x, r, next vector) warpline.Task {
	return warpline.Task{
		Kernel: advanceKernel,
		Shape:  warpline.Threads(slabPoints),
		Args:   []warpline.Arg{rr.Read(), pq.Read(), p.Read(), q.Read(), x.Update(), r.Update(), next.Reduce(sum)},
		CPU: func(cpu *warpline.CPU) error {
			step := rr.In(cpu)[0] / pq.In(cpu)[0]
			p, q, x, r, next := p.In(cpu), q.In(cpu), x.In(cpu), r.In(cpu), next.In(cpu)
			for i := range x {
				x[i] += step * p[i]
				r[i] -= step * q[i]
				next[0] += r[i] * r[i]
			}
			return nil
		},
	}
}

// turn turns p to the next direction.
func turn(rr, next, r, p vector) warpline.Task {
	return warpline.Task{
		Kernel: turnKernel,
		Shape:  warpline.Threads(slabPoints),
		Args:   []warpline.Arg{rr.Read(), next.Read(), r.Read(), p.Update()},
		CPU: func(cpu *warpline.CPU) error {
			ratio, r, p := next.In(cpu)[0]/rr.In(cpu)[0], r.In(cpu), p.In(cpu)
			for i := range p {
				p[i] = r[i] + ratio*p[i]
			}
			return nil
		},
	}
}

// roll makes the scalars ready for the next iteration.
func roll(rr, next, pq vector) warpline.Task {
	return warpline.Task{
		Kernel: rollKernel,
		Shape:  warpline.Blocks(1, 1),
		Args:   []warpline.Arg{rr.Write(), next.Update(), pq.Write()},
		CPU: func(cpu *warpline.CPU) error {
			rr, next, pq := rr.In(cpu), next.In(cpu), pq.In(cpu)
			rr[0], next[0], pq[0] = next[0], 0, 0
			return nil
		},
	}
}

func relativeNorm(sumOfSquares float64) float64 { return math.Sqrt(sumOfSquares / points) }

// solve solves Ax = 1.
func solve(rt *warpline.Runtime) (solution []float64, iterations int) {
	filled := func(value float64, n int) vector {
		return must(warpline.NewData(rt, slices.Repeat([]float64{value}, n)))
	}
	cut := func(whole vector) []vector { return must(whole.Chunks(slabPoints)) }
	wholeX, wholeP := filled(0, points), filled(1, points)
	x, p, r, q := cut(wholeX), cut(wholeP), cut(filled(1, points)), cut(filled(0, points))
	var aroundP [slabs]vector
	for s := range slabs {
		aroundP[s] = must(wholeP.Slice(max(s*slabPoints-side, 0), min((s+1)*slabPoints+side, points)))
	}
	// r·r, its next value, and p·q.
	rr, next, pq := filled(points, 1), filled(0, 1), filled(0, 1)

	for ; relativeNorm(must(rr.Values())[0]) > tolerance && iterations < maxIterations; iterations++ {
		for s := range slabs {
			check(rt.Submit(apply(aroundP[s], min(s, 1)*side, q[s], pq)))
		}
		for s := range slabs {
			check(rt.Submit(advance(rr, pq, p[s], q[s], x[s], r[s], next)))
		}
		for s := range slabs {
			check(rt.Submit(turn(rr, next, r[s], p[s])))
		}
		check(rt.Submit(roll(rr, next, pq)))
	}
	return must(wholeX.Values()), iterations
}

func main() {
	log.SetFlags(0)
	var settings warpline.Settings
	if len(os.Args) > 1 {
		settings.Devices = os.Args[1]
	}
	rt := must(warpline.NewRuntime(settings))
	began := time.Now()
	x, iterations := solve(rt)
	elapsed := time.Since(began)
	check(rt.Close())

	squares := 0.0
	for at := range x {
		squares += math.Pow(1-laplacian(x, at), 2)
	}
	residual := relativeNorm(squares)
	if !(residual < 2*tolerance) {
		log.Fatalf("error: the residual is %.1e", residual)
	}
	place := "the CPU"
	if devices := rt.Devices(); len(devices) > 0 {
		place = fmt.Sprint(devices)
	}
	fmt.Printf("Poisson's equation on %d x %d points, solved on %s\n", side, side, place)
	fmt.Printf("%d iterations in %v leave a residual of %.1e\n", iterations, elapsed.Round(time.Millisecond), residual)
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
