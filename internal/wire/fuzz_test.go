package wire

import (
	"bytes"
	"encoding/binary"
	"testing"
)

func FuzzReadTakesOneFrameAndKeepsNoMoreThanAsked(f *testing.F) {
	for _, header := range []string{"", "{", "null", `{"logBytes":2,"dropped":5}`, `{"Body":"eA==","Type":"x","ID":9,"env":{"a":"<"},"jit":[ "f" ]}`} {
		frame := append(AppendPrefix(nil, Result, 7, -1, len(header), 6), header+"result"...)
		f.Add(append(frame, frame...), uint16(4))
		f.Add(frame, uint16(6))
		f.Add(frame[:len(frame)-1], uint16(0))
	}
	f.Add(AppendPrefix(nil, "twelve-bytes", 0, 0, MaxHeader+1, 1<<32-1), uint16(1))
	f.Fuzz(func(t *testing.T, stream []byte, keep uint16) {
		r := bytes.NewReader(stream)
		m, err := Read(r, int(keep))
		if err != nil {
			return
		}
		headerLen, bodyLen := int(binary.BigEndian.Uint32(stream)), int(binary.BigEndian.Uint32(stream[bodyLenAt:]))
		if taken := len(stream) - r.Len(); taken != FramePrefix+headerLen+bodyLen {
			t.Fatalf("took %d bytes for a header of %d and a body of %d", taken, headerLen, bodyLen)
		}
		if !bytes.Equal(m.Body, stream[FramePrefix+headerLen:][:min(bodyLen, int(keep))]) || m.ID != binary.BigEndian.Uint32(stream[idAt:]) {
			t.Fatalf("got %+v", m)
		}
		if headerLen == 0 && m.Dropped != int64(bodyLen-len(m.Body)) {
			t.Errorf("kept %d of %d bytes, and dropped %d", len(m.Body), bodyLen, m.Dropped)
		}

		// The agent passes on what it has read.
		passed, err := m.Append(nil)
		if err != nil {
			t.Fatal(err)
		}
		again, err := Read(bytes.NewReader(passed), int(keep))
		if err != nil {
			t.Fatal(err)
		}
		if twice, _ := again.Append(nil); !bytes.Equal(twice, passed) || again.Type != m.Type || again.Ns != m.Ns || again.Dropped != m.Dropped {
			t.Errorf("%+v came back as %+v", m, again)
		}
	})
}
