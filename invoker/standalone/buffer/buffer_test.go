package buffer

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"syscall"
	"testing"
)

func write(t *testing.T, b *Buffer, from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		if _, err := fmt.Fprintf(io.MultiWriter(b, &text), "%09d,", i); err != nil {
			t.Fatal(err)
		}
	}
	return text.String()
}

func expect(t *testing.T, b *Buffer, want string) {
	t.Helper()
	if got, err := io.ReadAll(b.Reader()); err != nil || string(got) != want || b.Size() != int64(len(want)) {
		t.Errorf("read %d bytes of %d, which are not the %d written: %v", len(got), b.Size(), len(want), err)
	}
}

func TestBuffersShareTheirMemoryAndGoOnOnTheDisk(t *testing.T) {
	pool := &Pool{Dir: t.TempDir(), Limits: Limits{Each: 100, All: 250}}
	var buffers []*Buffer
	for i, held := range []int64{100, 200, 250, 250} {
		buffers = append(buffers, pool.New())
		expect(t, buffers[i], write(t, buffers[i], i, 1000))
		if got := pool.held.Load(); got != held {
			t.Errorf("%d buffers hold %d bytes, not %d", i+1, got, held)
		}
	}
	for _, b := range append(buffers, buffers...) {
		b.Close()
	}
	if left, _ := os.ReadDir(pool.Dir); len(left) > 0 || pool.held.Load() != 0 {
		t.Errorf("%v and %d bytes are left", left, pool.held.Load())
	}
}

func TestMemoryStandsInForAFullDiskUpToItsLimit(t *testing.T) {
	pool := &Pool{Dir: t.TempDir(), Limits: Limits{Each: 100, All: 100, WithoutDisk: 300}}
	b := pool.New()
	defer b.Close()
	want := write(t, b, 0, 50)
	pool.LeaveFree = math.MaxInt64 / 2
	want += write(t, b, 50, 60)
	pool.LeaveFree = 0
	want += write(t, b, 60, 70)
	if _, err := b.Write([]byte("x")); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("past the limit: %v", err)
	}
	expect(t, b, want)
}
