package standalone

import (
	"errors"
	"io"
	"net/http"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/buffer"
)

const jsonType = "application/json"

// mostUnbuffered is the size up to which a body waits for its client outside the buffers.
const mostUnbuffered = 16 << 10

// An array is a body whose entries are made one at a time, each when the client has taken the one before.
type array struct {
	length int
	// write gives store.ErrNotFound for an entry that has gone since it was counted.
	write func(w io.Writer, index int) error
}

// A stream is a body of JSON that is made while the client takes it.
type stream func(io.Writer) error

func writeJSON(w io.Writer, value any) error {
	text, err := whisk.Marshal(value)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// send has sent nothing if it returns an error, unless that is errCutShort.
func (c *call) send(w http.ResponseWriter, r reply) error {
	begin := func(mediaType string) {
		if mediaType != "" {
			c.header.Set("Content-Type", mediaType)
		}
		w.WriteHeader(r.status)
	}
	switch body := r.body.(type) {
	case nil:
		begin("")
	case array:
		return c.sendArray(w, body, begin)
	case *buffer.Buffer:
		begin(jsonType)
		copyOrAbort(w, body)
	case stream:
		if begin(jsonType); body(w) != nil {
			panic(http.ErrAbortHandler)
		}
	case content:
		begin(body.mediaType)
		c.sendBytes(w, body.bytes)
	default:
		text, err := whisk.Marshal(body)
		if err != nil {
			return err
		}
		begin(jsonType)
		c.sendBytes(w, text)
	}
	return nil
}

func (c *call) sendBytes(w io.Writer, body []byte) {
	if len(body) > mostUnbuffered {
		// Without room the body is sent as it is, since it may tell of a change that has been made.
		held := c.newBuffer()
		if _, err := held.Write(body); err == nil {
			copyOrAbort(w, held)
			return
		}
	}
	_, _ = w.Write(body)
}

func (c *call) sendArray(w io.Writer, body array, begin func(mediaType string)) error {
	begun := false
	for i := range body.length {
		entry := c.newBuffer()
		switch err := body.write(entry, i); {
		case missing(err):
			continue
		case err != nil && begun:
			return errors.Join(errCutShort, err)
		case err != nil:
			return err
		case begun:
			_, _ = io.WriteString(w, ",")
		default:
			begun = true
			begin(jsonType)
			_, _ = io.WriteString(w, "[")
		}
		copyOrAbort(w, entry)
		entry.Close()
	}
	if !begun {
		begin(jsonType)
		_, _ = io.WriteString(w, "[")
	}
	_, _ = io.WriteString(w, "]")
	return nil
}

// errCutShort marks a failure that came after a reply had begun.
var errCutShort = errors.New("the reply was cut short")

// copyOrAbort breaks the connection if it fails, so that a part of a body cannot pass for all of it.
func copyOrAbort(w io.Writer, body *buffer.Buffer) {
	if _, err := io.Copy(w, body.Reader()); err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		panic(http.ErrAbortHandler)
	}
}
