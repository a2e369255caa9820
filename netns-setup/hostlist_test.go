package netsetup

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestAListHasItsHostsInAnySpellingAndNoOthers(t *testing.T) {
	list, err := ParseHostList([]byte(`[" API.example.com. ", "*.Files.example", "bücher.example", "192.0.2.7", "my_host", "__OW_API_HOST"]`))
	if err != nil {
		t.Fatal(err)
	}
	for want, hosts := range map[bool][]string{
		true: {"api.example.com", "Api.Example.COM.", "a.files.example", "a.b.files.example", "xn--bcher-kva.example", "BÜCHER.example", "192.0.2.7", "my_host"},
		false: {
			"", ".", "example.com", "a.api.example.com", "xapi.example.com", "api.example.com.test", "api.example.com..", "files.example", ".files.example",
			"xfiles.example", "*.files.example", "a b.files.example", "::ffff:192.0.2.1%.files.example", "192.0.2.70", "::ffff:192.0.2.7", "__OW_API_HOST",
		},
	} {
		for _, host := range hosts {
			if list.has(host) != want {
				t.Errorf("has(%q) is not %v", host, want)
			}
		}
	}
}

func TestOnlyAMissingAnnotationLeavesAnActionFree(t *testing.T) {
	if list, err := ParseHostList(nil); list != nil || err != nil || list.Variables() != nil {
		t.Errorf("without the annotation: %v, %v", list, err)
	}
	for value, want := range map[string][]string{`[]`: nil, `"Example.com"`: {"example.com"}} {
		if list, err := ParseHostList([]byte(value)); err != nil || !slices.Equal(list.Entries, want) {
			t.Errorf("%s: %v, %v", value, list, err)
		}
	}
	tooMany, _ := json.Marshal(slices.Repeat([]string{"example.com"}, maxListedHosts+1))
	for want, values := range map[string][]string{
		"must be a list of host names": {``, `null`, `""`, `true`, `false`, `7`, `{}`, `[1]`, `[["a"]]`},
		"one host in each entry": {
			`[null]`, `[""]`, `["*"]`, `["*."]`, `["a.*.com"]`, `["https://example.com"]`, `["example.com:443"]`, `["example.com/"]`, `["10.0.0.0/8"]`,
			`["127.1"]`, `["0x7f000001"]`, `["*.192.0.2.1"]`, `["::1"]`, `"a.com,b.com"`, `"[a.com]"`, `["ok.com", "a\nb"]`,
		},
		"the limit is 256": {string(tooMany)},
	} {
		for _, value := range values {
			if _, err := ParseHostList([]byte(value)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.50s: %v", value, err)
			}
		}
	}
}

func TestAnImagesOwnProxyGivesWayOnlyUnderAList(t *testing.T) {
	own := []string{"A=b", "https_proxy=http://own.example"}
	if got := (*HostList)(nil).Environment(own); !slices.Equal(got, own) {
		t.Errorf("without a list: %q", got)
	}
	got := (&HostList{}).Environment(own)
	if got[0] != "A=b" || slices.Contains(got, own[1]) || !slices.Contains(got, "https_proxy=http://198.18.0.1:3128") || !strings.Contains(own[1], "own") {
		t.Errorf("with one: %q, and the image has %q", got, own)
	}
}

func TestNotesAreFewAndOneLineEach(t *testing.T) {
	var s Slot
	for _, text := range []string{"a\r\nb", "a\r\nb"} {
		s.notes.add(text)
	}
	if got := string(s.TakeNotes()); strings.Count(got, "\n") != 1 || !strings.HasSuffix(got, " stderr: fireworks: a b\n") {
		t.Errorf("got %q", got)
	}
	for length := range 100 {
		s.notes.add(strings.Repeat("x", length))
	}
	if got := string(s.TakeNotes()); strings.Count(got, "\n") != maxNotes+1 || !strings.HasSuffix(got, "left out\n") || s.TakeNotes() != nil {
		t.Errorf("got %q", got)
	}
}
