// Package broker owns how every Kafka client of ours treats a broker that hangs up on a new connection. The library takes
// that for wrong settings and drops the record, but a busy or restarting broker does it too.
package broker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// NewClient returns one that tries again.
func NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{kgo.AlwaysRetryEOF()}, options...)...)
}

// Ping tries only a few times, so that wrong settings are still named at once.
func Ping(ctx context.Context, client *kgo.Client) (err error) {
	for range 4 {
		err = client.Ping(ctx)
		if _, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err); !hungUp {
			break
		}
		time.Sleep(250 * time.Millisecond)
	}
	return err
}
