package standalone

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/buffer"
	"fireworks/invoker/standalone/store"
)

// codeText is code as it is sent. In JSON it is a string.
type codeText []byte

func (c *codeText) UnmarshalText(text []byte) error {
	*c = slices.Clone(text)
	return nil
}

func (c *codeText) MarshalText() ([]byte, error) { return *c, nil }

// A shape is written code, and tells whether that can be base64. That is how OpenWhisk tells an archive from source.
type shape struct {
	// The text without the white space around it is from start to end.
	start, end, written int64
	digits, padding     int64
	gap, source         bool
}

var base64Digits = func() (is [256]bool) {
	for _, digit := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/" {
		is[digit] = true
	}
	return is
}()

func (s *shape) Write(text []byte) (int, error) {
	for _, b := range text {
		switch s.written++; {
		case base64Digits[b]:
			s.digits, s.end, s.source = s.digits+1, s.written, s.source || s.gap || s.padding > 0
		case b == '=':
			s.padding, s.end, s.source = s.padding+1, s.written, s.source || s.gap
		case b != ' ' && (b < '\t' || b > '\r'):
			s.end, s.source = s.written, true
		case s.end == 0:
			s.start = s.written
		case b != '\r' && b != '\n':
			s.gap = true
		}
	}
	return len(text), nil
}

func (s *shape) binary() bool {
	return !s.source && s.digits > 0 && s.padding <= 2 && (s.digits+s.padding)%4 == 0
}

// stage checks the code that has been sent for an exec, and readies it for the database.
func (s *Server) stage(e *exec, text *buffer.Buffer) (store.Code, error) {
	var form shape
	if _, err := io.Copy(&form, text.Reader()); err != nil {
		return store.Code{}, err
	}
	e.Binary = new(form.binary())
	size := text.Size()
	if form.binary() {
		size = form.digits * 3 / 4
	}
	switch {
	case size > s.config.MaxCode:
		return store.Code{}, tooLarge("exec", size, s.config.MaxCode)
	case e.Image != "" && form.end == 0:
		return store.Inline(nil), nil
	case text.Size() <= whisk.MaxCodeOnHeap:
		content, err := text.Bytes()
		return store.Inline(content), err
	case !form.binary():
		return s.store.Stage(text.Reader())
	}
	digits := io.LimitReader(text.Reader(), form.end)
	if _, err := io.CopyN(io.Discard, digits, form.start); err != nil {
		return store.Code{}, err
	}
	return s.store.Stage(base64.NewDecoder(base64.StdEncoding, bufio.NewReaderSize(digits, 32<<10)))
}

// withCode is an action as JSON with the code that is stored for it. It never has all of that in memory.
func (c *call) withCode(tx store.Tx, doc actionDoc) (any, error) {
	code := tx.Code(doc.name().String())
	if doc.isSequence() || doc.Exec.Image != "" && !code.InFile() && len(code.Text) == 0 {
		body := c.newBuffer()
		return body, writeJSON(body, doc)
	}
	place := codeText(whisk.NewID())
	doc.Exec.Code = &place
	text, err := whisk.Marshal(doc)
	if err != nil {
		return nil, err
	}
	before, after, _ := bytes.Cut(text, place)
	head, tail, binary := c.newBuffer(), c.newBuffer(), doc.Exec.binary()
	_, headErr := head.Write(before)
	if !code.InFile() {
		err := writeEscaped(head, bytes.NewReader(code.Text))
		_, tailErr := head.Write(after)
		return head, cmp.Or(headErr, err, tailErr)
	}
	_, tailErr := tail.Write(after)
	file, err := tx.OpenCode(code)
	if err != nil {
		return nil, err
	}
	c.closers = append(c.closers, func() { _ = file.Close() }) // It has only been read.
	return stream(func(to io.Writer) error {
		w := bufio.NewWriterSize(to, 32<<10)
		copyOrAbort(w, head)
		if binary {
			encoder := base64.NewEncoder(base64.StdEncoding, w)
			_, err = io.CopyN(encoder, file, code.Size)
			err = cmp.Or(err, encoder.Close())
		} else {
			err = writeEscaped(w, file)
		}
		if err != nil {
			return err
		}
		copyOrAbort(w, tail)
		return w.Flush()
	}), cmp.Or(headErr, tailErr)
}

// writeEscaped writes text as it is between the quotes of a JSON string.
func writeEscaped(w io.Writer, text io.Reader) error {
	for from := bufio.NewReaderSize(text, 32<<10); ; {
		ahead, err := from.Peek(from.Size())
		end := len(ahead)
		if err == nil {
			for end--; end > len(ahead)-utf8.UTFMax && !utf8.RuneStart(ahead[end]); {
				end--
			}
		} else if !errors.Is(err, io.EOF) {
			return err
		} else if end == 0 {
			return nil
		}
		quoted, _ := whisk.Marshal(new(codeText(ahead[:end]))) // All text can be encoded.
		if _, err := w.Write(quoted[1 : len(quoted)-1]); err != nil {
			return err
		}
		_, _ = from.Discard(end) // They are in its buffer.
	}
}
