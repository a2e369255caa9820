package standalone

import (
	"net/http"
	"testing"
)

func TestCodeIsLossyOnlyIfWskHasDroppedBytesFromIt(t *testing.T) {
	f := open(t)
	const wsk = "OpenWhisk-CLI/1.0 (not set) linux amd64"
	for _, c := range []struct {
		client, code string
		want         bool
	}{
		{wsk, `'caf\ufffd'`, true}, {"OpenWhisk-Go-Client linux amd64", `'caf\ufffd'`, true},
		{wsk, "'\uFFFD'", false}, {wsk, `'\\ufffd'`, false}, {wsk, "'\uFFFD' // caf\\ufffd", false}, {"python-requests/2.32", `'\ufffd'`, false},
	} {
		body := `{"exec":{"kind":"nodejs:20","lossy":true,"code":"` + c.code + `"}}`
		if got := f.send("PUT actions/a?overwrite=true", body, "User-Agent", c.client); got.Code != http.StatusOK {
			t.Fatal(got.Body)
		}
		f.ok("PUT actions/a?overwrite=true", `{"limits":{"timeout":1000}}`)
		if f.invoke("a", "{}"); f.take()[0].Action.Code.Lossy != c.want {
			t.Errorf("%s from %s is not %v", c.code, c.client, c.want)
		}
	}
}
