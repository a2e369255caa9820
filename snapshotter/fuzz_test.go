package snapshotter

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/klauspost/compress/s2"

	"fireworks/internal/files"
	"fireworks/internal/wire"
	"fireworks/internal/wire/rpc"
)

// The checksums would stop nearly all changes to a file, so this changes what is in the stream, and then one byte of it.
func FuzzADifferenceIsAppliedAsWrittenOrRefused(f *testing.F) {
	extent := func(offset, size int64, content string) []byte {
		header, _ := binary.Append(nil, binary.BigEndian, files.Extent{Offset: offset, Size: size})
		return append(header, content...)
	}
	end := extent(0, 0, "")
	whole := slices.Concat(extent(1, 3, "one"), extent(2, 3, "two"), extent(pageBytes-1, 1, "x"), extent(7, 0, ""))
	f.Add(whole, uint16(30), byte(1))
	for _, plain := range [][]byte{whole, end, whole[:len(whole)-1], extent(0, -1, ""), extent(0, chunkBytes+1, ""), append(extent(-1, 1, "x"), end...)} {
		f.Add(plain, uint16(0), byte(0))
	}
	f.Fuzz(func(t *testing.T, plain []byte, at uint16, flip byte) {
		base := bytes.Repeat([]byte{0xbb}, pageBytes)
		want, sound := slices.Clone(base), false
		var extents []files.Extent
		for rest := plain; !sound; {
			var e files.Extent
			n, err := binary.Decode(rest, binary.BigEndian, &e)
			if sound = err == nil && e == (files.Extent{Offset: files.SizeOf(extents)}) && len(rest) == n; err != nil || e.Size <= 0 || e.Size > min(chunkBytes, int64(len(rest)-n)) || e.Offset < 0 {
				break
			} else if e.Offset > pageBytes-e.Size {
				t.Skip("the extent is for a larger memory")
			}
			copy(want[e.Offset:], rest[n:][:e.Size])
			extents, rest = append(extents, e), rest[n:][e.Size:]
		}

		var stream bytes.Buffer
		w := s2.NewWriter(&stream, s2.WriterConcurrency(1), s2.WriterBlockSize(chunkBytes))
		_, _ = w.Write(plain) // The stream keeps its first error for Close.
		check(t, w.Close())
		if stream.Len() > 0 {
			stream.Bytes()[int(at)%stream.Len()] ^= flip
		}
		dir := t.TempDir()
		difference, memoryPath := filepath.Join(dir, differenceFile), filepath.Join(dir, "memory")
		check(t, os.WriteFile(difference, stream.Bytes(), 0o600))
		check(t, os.WriteFile(memoryPath, base, 0o600))
		memory, err := os.OpenFile(memoryPath, os.O_RDWR, 0)
		check(t, err)
		defer memory.Close()

		changed, err := applyDifference(difference, memory)
		if err != nil && (!sound || flip != 0) {
			return
		}
		if got, _ := os.ReadFile(memoryPath); err != nil || !sound || !bytes.Equal(got, want) || !slices.Equal(changed, extents) {
			t.Errorf("got %v and %v, want %v; sound: %v", changed, err, extents, sound)
		}
	})
}

func FuzzAHypercallStoresOnlySoMuch(f *testing.F) {
	f.Add([]byte(`{"jit":["main"],"logBytes":3,"profile":[{"function":"f","signature":"i"}]}`), uint16(1))
	f.Add([]byte(`{"unsafe":"x","jit":{}}`), uint16(0))
	f.Add([]byte(`{"jit":["é"],"unsafe":"é","profile":[{"function":"é"}]}`), uint16(3000))
	f.Add([]byte(`{"jit":["é"`+strings.Repeat(`,""`, 2*maxJITNames)+`],"logBytes":100}`), uint16(300))
	f.Fuzz(func(t *testing.T, header []byte, stretch uint16) {
		const logLimit = 10
		reply := &wire.Message{Type: wire.Hypercall, Body: make([]byte, 100)}
		// The channel has checked LogBytes.
		if json.Unmarshal(bytes.ReplaceAll(header, []byte("é"), bytes.Repeat([]byte("é"), int(stretch))), reply) != nil || uint(reply.LogBytes) > 100 {
			return
		}
		d := &draft{}
		if d.answerHypercall(rpc.ReplyTo(rpc.Prepare{}, reply), logLimit) != nil {
			return
		}
		long := slices.ContainsFunc(d.info.JIT, func(name string) bool { return utf8.RuneCountInString(name) > maxFunctionBytes })
		if long || len(d.info.JIT) > maxJITNames || utf8.RuneCountInString(d.info.Declined) > maxText || len(d.logs) > logLimit {
			t.Errorf("stored %+v", d)
		}
		p, spec := &profiles{dir: t.TempDir(), scratch: t.TempDir()}, &Spec{Action: "a", JIT: true}
		_, err := p.extend(spec, rpc.Trace{Profile: reply.Profile, Learned: reply.Learned}, always)
		check(t, err)
		entries := p.read(spec).Entries
		long = slices.ContainsFunc(entries, func(e wire.ProfileEntry) bool {
			return len(e.Function) > maxFunctionBytes || len(e.Signature) > maxSignatureBytes
		})
		if long || len(entries) > maxEntries || len(p.read(&Spec{Action: "b", JIT: true}).Entries) > 0 {
			t.Errorf("stored %+v", entries)
		}
	})
}
