package standalone

import (
	"errors"
	"io"
	"io/fs"

	"fireworks/invoker/standalone/store"
)

// body returns a request's. Until all of it has come, and has passed the gate if there is one, it waits in a buffer.
// One that is past the limit is refused without being read, if its length is declared.
func (c *call) body(limit int64, g *gate) ([]byte, error) {
	declared := c.request.ContentLength
	if declared > limit {
		return nil, tooLarge("Request", declared, limit)
	}
	from := io.LimitReader(c.request.Body, limit+1)
	if declared >= 0 && declared <= mostUnbuffered {
		body, err := io.ReadAll(from)
		if err != nil {
			return nil, malformed(err)
		}
		return body, nil
	}

	held := c.newBuffer()
	defer held.Close()
	_, err := io.Copy(held, from)
	if _, ours := errors.AsType[*fs.PathError](err); ours || store.IsFull(err) {
		return nil, err
	} else if held.Size() > limit {
		return nil, tooLarge("Request", held.Size(), limit)
	} else if err != nil {
		return nil, malformed(err)
	}
	if g != nil {
		if c.leave, err = c.pass(g, held.Size()); err != nil {
			return nil, err
		}
	}
	body := make([]byte, held.Size())
	_, err = io.ReadFull(held.Reader(), body)
	return body, err
}

func (c *call) text(limit int64, g *gate) ([]byte, error) {
	body, err := c.body(limit, g)
	if err != nil {
		return nil, err
	}
	return jsonText(body)
}

// discardBody reads what is left of a refused request. Many clients send all before they read, and would see a broken
// connection in place of the reason. One that has sent Expect listens first.
func (c *call) discardBody() {
	const most = 256 << 20
	if c.request.Header.Get("Expect") == "" && c.request.ContentLength <= most {
		_, _ = io.CopyN(io.Discard, c.request.Body, most) // The refusal stands whatever comes of it.
	}
}
