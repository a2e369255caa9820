package patience

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

var errLate = errors.New("late")

func TestALimitEndsOnTimeWithItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, limit := range []time.Duration{-time.Second, 0, time.Millisecond, 2500 * time.Millisecond, time.Hour} {
			began := time.Now()
			ctx, cancel := Within(t.Context(), limit, errLate)
			<-ctx.Done()
			if took := time.Since(began).Round(time.Microsecond); took != max(0, limit) || !errors.Is(context.Cause(ctx), errLate) {
				t.Errorf("a limit of %v ended after %v, with %v", limit, took, context.Cause(ctx))
			}
			cancel()
		}
	})
}

func TestTheTimeInASuspendedProcessDoesNotCount(t *testing.T) {
	const pause = suspension + time.Second
	if os.Getenv("SUSPENDED_CHILD") != "" {
		ctx, cancel := Within(t.Context(), suspension, errLate)
		defer cancel()
		suspended := Suspended(t.Context())
		fmt.Println("waiting")
		_, _ = bufio.NewReader(os.Stdin).ReadString('\n')
		time.Sleep(100 * time.Millisecond) // Overdue timers fire meanwhile.
		fmt.Println(ctx.Err(), suspended() >= suspension)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), "SUSPENDED_CHILD=1")
	input, _ := child.StdinPipe()
	output, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(output)
	lines.Scan()
	stopErr := child.Process.Signal(syscall.SIGSTOP)
	time.Sleep(pause)
	err := errors.Join(stopErr, child.Process.Signal(syscall.SIGCONT), input.Close())
	if lines.Scan(); lines.Text() != "<nil> true" || errors.Join(err, child.Wait()) != nil {
		t.Errorf("the limit's error, and whether the suspension was seen, are %q: %v", lines.Text(), err)
	}
}
