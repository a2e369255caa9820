package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
)

// A frame is a prefix, a JSON header and a body. The prefix has the two lengths, ID, Ns and Type, which is all that the
// messages between a restore and its answer need. They have no header, so that a clone runs no JSON code for them.
const (
	FramePrefix = 32

	bodyLenAt, idAt, nsAt, typeAt = 4, 8, 12, 20
)

// frequent are the types that are decoded without allocating.
var frequent = [...]Type{Run, Result, Wake, RunKafka}

// AppendPrefix starts a frame.
func AppendPrefix(frames []byte, t Type, id uint32, ns int64, headerLen, bodyLen int) []byte {
	var prefix [FramePrefix]byte
	binary.BigEndian.PutUint32(prefix[:], uint32(headerLen))
	binary.BigEndian.PutUint32(prefix[bodyLenAt:], uint32(bodyLen))
	binary.BigEndian.PutUint32(prefix[idAt:], id)
	binary.BigEndian.PutUint64(prefix[nsAt:], uint64(ns))
	copy(prefix[typeAt:], t)
	return append(frames, prefix[:]...)
}

// Append adds the message's frame, but for its Code.
func (m *Message) Append(frames []byte) ([]byte, error) {
	header, err := json.Marshal(m)
	if err != nil {
		return frames, fmt.Errorf("encode a %s message: %w", m.Type, err)
	}
	if string(header) == "{}" {
		header = nil
	}
	bodyLen := len(m.Body)
	if m.Code != nil {
		bodyLen = int(m.Code.Size())
	}
	return append(append(AppendPrefix(frames, m.Type, m.ID, m.Ns, len(header), bodyLen), header...), m.Body...), nil
}

// Write sends the messages in one write, so that the peer wakes once. Only the last may have Code, which follows.
func Write(w io.Writer, messages ...*Message) (err error) {
	var frames []byte
	for _, m := range messages {
		if frames, err = m.Append(frames); err != nil {
			return err
		}
	}
	if _, err = w.Write(frames); err != nil {
		return err
	}
	if code := messages[len(messages)-1].Code; code != nil {
		_, err = io.Copy(w, io.NewSectionReader(code, 0, code.Size()))
	}
	return err
}

// CarriesCode reads a prefix.
func CarriesCode(prefix []byte) bool {
	name, _, _ := bytes.Cut(prefix[typeAt:FramePrefix], []byte{0})
	return string(name) == string(Load) || string(name) == string(Annotate)
}

// Measure reads a prefix. It returns the frame's size with at most keep bytes of body, and how many more follow.
func Measure(prefix []byte, keep int) (size int, excess int64, err error) {
	headerLen, bodyLen := int(binary.BigEndian.Uint32(prefix)), int(binary.BigEndian.Uint32(prefix[bodyLenAt:]))
	if headerLen > MaxHeader {
		return 0, 0, fmt.Errorf("a message's header has %d bytes, and the limit is %d", headerLen, MaxHeader)
	}
	return FramePrefix + headerLen + min(bodyLen, keep), int64(max(0, bodyLen-keep)), nil
}

// Decode replaces the message with a frame that has been measured. The body is a part of that frame.
func (m *Message) Decode(frame []byte, excess int64) error {
	bodyAt := FramePrefix + int(binary.BigEndian.Uint32(frame))
	*m = Message{
		Type: typeOf(frame[typeAt:FramePrefix]), ID: binary.BigEndian.Uint32(frame[idAt:]), Ns: int64(binary.BigEndian.Uint64(frame[nsAt:])),
		Body: frame[bodyAt:],
	}
	if bodyAt > FramePrefix {
		if err := json.Unmarshal(frame[FramePrefix:bodyAt], m); err != nil {
			return fmt.Errorf("decode a message's header: %w", err)
		}
	}
	if m.Dropped < 0 || m.Dropped > math.MaxUint32-excess {
		return fmt.Errorf("a message claims to have lost %d bytes", m.Dropped)
	}
	m.Dropped += excess
	return nil
}

// maxHeaderValues bounds what a header decodes to, since an element of three bytes can become a struct of eighty.
const maxHeaderValues = 250_000

func tooManyValues(header []byte) bool {
	commas, quoted := 0, false
	for i := 0; i < len(header) && commas < maxHeaderValues; i++ {
		switch c := header[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			commas++
		}
	}
	return commas == maxHeaderValues
}

func typeOf(padded []byte) Type {
	name, _, _ := bytes.Cut(padded, []byte{0})
	for _, t := range frequent {
		if string(name) == string(t) {
			return t
		}
	}
	return Type(name)
}

// Read receives one message. It keeps at most keep bytes of the body, and counts the rest in Dropped.
func Read(r io.Reader, keep int) (*Message, error) {
	frame := make([]byte, FramePrefix)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, err
	}
	size, excess, err := Measure(frame, keep)
	if err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, size-FramePrefix)...)
	if _, err := io.ReadFull(r, frame[FramePrefix:]); err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, r, excess); err != nil {
		return nil, err
	}
	if tooManyValues(frame[FramePrefix:][:binary.BigEndian.Uint32(frame)]) {
		return nil, fmt.Errorf("a message's header has more than %d values", maxHeaderValues)
	}
	m := &Message{}
	return m, m.Decode(frame, excess)
}
