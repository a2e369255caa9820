package wire

import (
	"bytes"
	"strings"
	"testing"
)

func TestALongBodyIsCutAndTheNextFrameStillReads(t *testing.T) {
	var stream bytes.Buffer
	if err := Write(&stream, &Message{Type: Result, Body: []byte("0123456789"), Dropped: 5}, &Message{Type: Frozen, ID: 7}); err != nil {
		t.Fatal(err)
	}
	if m, err := Read(&stream, 4); err != nil || string(m.Body) != "0123" || m.Dropped != 11 {
		t.Fatalf("got %+v, %v", m, err)
	}
	if m, err := Read(&stream, 4); err != nil || m.Type != Frozen || m.ID != 7 {
		t.Fatalf("got %+v, %v", m, err)
	}
}

func TestAnOversizedHeaderIsRefusedUnread(t *testing.T) {
	if _, err := Read(strings.NewReader(strings.Repeat("\xff", FramePrefix)), 0); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Fatalf("got %v", err)
	}
}

func TestASealedRecordOpensOnlyForItsVM(t *testing.T) {
	key := bytes.Repeat([]byte{1}, KeyLen)
	record, err := Seal(key, "a", []byte("secret"))
	if err != nil || bytes.Contains(record, []byte("secret")) {
		t.Fatalf("got %q, %v", record, err)
	}
	if payload, err := Unseal(key, "a", record); err != nil || string(payload) != "secret" {
		t.Errorf("got %q, %v", payload, err)
	}
	if _, err := Unseal(key, "b", record); err == nil {
		t.Error("it opened for another VM")
	}
}

func TestAHeaderCannotDecodeToMuchMoreThanItsSize(t *testing.T) {
	for m, fits := range map[*Message]bool{
		{Profile: make([]ProfileEntry, maxHeaderValues/2+1)}: false,
		{Error: strings.Repeat(`\",`, maxHeaderValues+1)}:    true,
	} {
		frame, _ := m.Append(nil)
		if _, err := Read(bytes.NewReader(frame), 0); (err == nil) != fits {
			t.Errorf("%d bytes gave %v", len(frame), err)
		}
	}
}
