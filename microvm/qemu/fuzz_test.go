package qemu

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"fireworks/internal/wire"
)

func FuzzMMDSGivesItsIDOnlyForItsTokenAndReadsABoundedAmount(f *testing.F) {
	m := &mmds{id: "the-id", token: "the-token"}
	const put, get = "PUT /latest/api/token HTTP/1.1\r\n", "GET /" + wire.MMDSKey + " HTTP/1.1\r\n"
	const proper = put + "X-metadata-token-ttl-seconds: 60\r\n\r\n" + get + "X-metadata-token: the-token\r\n\r\n"
	for _, sent := range []string{
		"", put + "\r\n", get + "\r\n", get + "X-metadata-token: the-toke\r\n\r\n", "GET /%0d%0a HTTP/1.0\nX-metadata-token: the-token\n\n",
		put + "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n", put + "Content-Length: 99999999\r\n\r\n" + strings.Repeat("x", maxMMDSBytes),
	} {
		f.Add(sent)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		converse := func(sent string) (granted []string) {
			in, out := strings.NewReader(sent), new(bytes.Buffer)
			m.converse(struct {
				io.Reader
				io.Writer
			}{in, out})
			if taken := len(sent) - in.Len(); taken > maxMMDSBytes {
				t.Errorf("took %d bytes", taken)
			}
			for replies := bufio.NewReader(out); replies.Buffered()+out.Len() > 0; {
				reply, err := http.ReadResponse(replies, nil)
				if err != nil {
					t.Fatal(err)
				}
				if body, err := io.ReadAll(reply.Body); err != nil {
					t.Fatal(err)
				} else if reply.StatusCode == http.StatusOK {
					granted = append(granted, string(body))
				}
			}
			return granted
		}
		for _, body := range converse(sent) {
			if body != m.token && (body != m.id || !strings.Contains(sent, m.token)) {
				t.Errorf("it gave %q", body)
			}
		}
		if got := converse(proper); len(got) != 2 || got[1] != m.id {
			t.Errorf("the next connection got %q", got)
		}
	})
}
