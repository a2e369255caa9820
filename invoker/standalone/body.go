package standalone

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

	"fireworks/invoker/standalone/buffer"
	"fireworks/invoker/standalone/store"
)

// A body is a request's, once all of it has come. A large one waits in a buffer until there is room for it.
type body struct {
	small []byte
	held  *buffer.Buffer
}

func (b body) size() int64 {
	if b.held != nil {
		return b.held.Size()
	}
	return int64(len(b.small))
}

// take can be called once.
func (b body) take() ([]byte, error) {
	if b.held == nil {
		return b.small, nil
	}
	defer b.held.Close()
	return b.held.Bytes()
}

func (b body) text() ([]byte, error) {
	text, err := b.take()
	if err != nil {
		return nil, err
	}
	return jsonText(text)
}

func (c *call) receive(limit int64) (body, error) {
	return c.receiveThrough(limit, func(to io.Writer, from io.Reader) error {
		_, err := io.Copy(to, from)
		return err
	})
}

// receiveThrough keeps what filter writes. A body that is past the limit is refused without being read, if its length is
// declared.
func (c *call) receiveThrough(limit int64, filter func(to io.Writer, from io.Reader) error) (b body, err error) {
	declared := c.request.ContentLength
	if declared > limit {
		return b, tooLarge("Request", declared, limit)
	}
	from := &io.LimitedReader{R: c.request.Body, N: limit + 1}
	if declared >= 0 && declared <= mostUnbuffered {
		var small bytes.Buffer
		err = filter(&small, from)
		b.small = small.Bytes()
	} else {
		b.held = c.newBuffer()
		err = filter(b.held, from)
	}
	if _, ours := errors.AsType[*fs.PathError](err); ours || store.IsFull(err) {
		return b, err
	} else if from.N == 0 {
		return b, tooLarge("Request", limit+1, limit)
	} else if err != nil {
		return b, malformed(err)
	}
	return b, nil
}

// discardBody reads what is left of a refused request. Many clients send all before they read, and would see a broken
// connection in place of the reason. One that has sent Expect listens first.
func (c *call) discardBody() {
	most := max(256<<20, 3*c.config.MaxCode)
	if c.request.Header.Get("Expect") == "" && c.request.ContentLength <= most {
		_, _ = io.CopyN(io.Discard, c.request.Body, most) // The refusal stands whatever comes of it.
	}
}
