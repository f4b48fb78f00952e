package run

import (
	"context"
	"os"
	"sync"
	"syscall"
)

// Usage is what some programs used, together with all that they started.
type Usage struct {
	CPUSeconds float64
	PeakBytes  int64 // of the largest process
}

// Meter adds up the usage of every program that is run with its context.
type Meter struct {
	mu    sync.Mutex
	usage Usage
}

type meterKey struct{}

// WithMeter returns a context that has a new meter.
func WithMeter(ctx context.Context) (context.Context, *Meter) {
	m := &Meter{}
	return context.WithValue(ctx, meterKey{}, m), m
}

// Usage returns the sum so far.
func (m *Meter) Usage() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

// charge adds a program that has ended to the context's meter, if there is one.
func charge(ctx context.Context, ended *os.ProcessState) {
	m, found := ctx.Value(meterKey{}).(*Meter)
	if !found || ended == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage.CPUSeconds += (ended.UserTime() + ended.SystemTime()).Seconds()
	m.usage.PeakBytes = max(m.usage.PeakBytes, ended.SysUsage().(*syscall.Rusage).Maxrss<<10)
}
