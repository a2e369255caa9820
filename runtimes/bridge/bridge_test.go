package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"fireworks/internal/wire"
)

func TestMarkersAreTakenOutHoweverTheOutputIsCut(t *testing.T) {
	const text = "a\n" + marker + "no end" + marker + "XXX_THE_END\nXXXX" + marker + "XX"
	for size := 1; size <= len(text); size++ {
		var passed strings.Builder
		s := &stream{to: &passed, marked: make(chan struct{}, 1)}
		for at := 0; at < len(text); at += size {
			s.filter([]byte(text[at:min(at+size, len(text))]))
		}
		if s.release(); passed.String() != "a\nno end\nXXX_THE_END\nXXXX\nXX" || len(s.marked) != 1 {
			t.Fatalf("pieces of %d bytes gave %q", size, passed.String())
		}
	}
}

func TestInitGetsTheCodeWholeAndItsTrueLength(t *testing.T) {
	binary := strings.Repeat("\x00\xff\x80", 100_000)
	for _, c := range []struct {
		code    string
		archive bool
		want    any
	}{
		{"", false, nil},
		{"<é>\n\"}}", false, "<é>\n\"}}"},
		{binary, true, base64.StdEncoding.EncodeToString([]byte(binary))},
		{binary + "x", true, base64.StdEncoding.EncodeToString([]byte(binary + "x"))},
	} {
		path := filepath.Join(t.TempDir(), "code")
		if err := os.WriteFile(path, []byte(c.code), 0o600); err != nil {
			t.Fatal(err)
		}
		file, _ := os.Open(path)
		body, length, err := initBody(&wire.Message{Program: wire.Program{Archive: c.archive, Main: "m}}", Server: &wire.Server{Name: "n"}}}, file)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := io.ReadAll(body)
		var got struct{ Value map[string]any }
		if err := json.Unmarshal(text, &got); err != nil || int64(len(text)) != length ||
			got.Value["code"] != c.want || got.Value["binary"] != c.archive || got.Value["main"] != "m}}" {
			t.Errorf("%.20q gave %.200s, said to have %d bytes: %v", c.code, text, length, err)
		}
	}
}

func TestRunGetsTheParametersAsTheyWereWritten(t *testing.T) {
	body, deadline, err := runBody([]byte(`{"env":{"__OW_DEADLINE":"7","__OW_API_KEY":"k"},"value":{"z":1.50,"a":"<\ud800>"}}`))
	if want := `{"api_key":"k","deadline":"7","value":{"z":1.50,"a":"<\ud800>"}}`; err != nil || !bytes.Equal(body, []byte(want)) || deadline.UnixMilli() != 7 {
		t.Errorf("got %s, %v, %v", body, deadline, err)
	}
}

func TestAUserIsANameOrANumber(t *testing.T) {
	for text, want := range map[string][2]int{"": {0, 0}, "root:root": {0, 0}, "54321": {54321, 0}, "54321:7": {54321, 7}, "root:54321": {0, 54321}} {
		if who, err := findUser(text); err != nil || [2]int{who.uid, who.groups[0]} != want {
			t.Errorf("%q gave %+v, %v", text, who, err)
		}
	}
	for _, text := range []string{"no-such-user", "root:no-such-group", "-1"} {
		if who, err := findUser(text); err == nil {
			t.Errorf("%q gave %+v", text, who)
		}
	}
}

func TestASnapshotHoldsOnlyProcessesThatAreReseededOrAccepted(t *testing.T) {
	script, java, child := process{"sh", "10", "2", "1", false}, process{"java", "11", "10", "7", true}, process{"sleep", "12", "11", "8", false}
	agent := []*jvm{{pid: "7"}}
	for _, c := range []struct {
		running  []process
		reseeded []*jvm
		accepts  bool
		want     string
	}{
		{[]process{script, java}, agent, false, ""},
		{[]process{script, java, child}, agent, false, "the process sleep"},
		{[]process{script, java, child}, agent, true, ""},
		{[]process{script}, nil, false, "the process sh"},
		{[]process{script}, nil, true, ""},
		{[]process{script, java}, nil, true, "a JVM was started without"},
	} {
		if got := whyNotRenewable(c.running, c.reseeded, c.accepts); !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}
