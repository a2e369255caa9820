package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestAGrantIsAHostAndPortOrAURL(t *testing.T) {
	got, err := parseGrants("--allow-service", []string{"whisk.system=couchdb:5984", " a b = https://nginx/api ", "a=http://user:secret@10.0.0.1:8080"}, false)
	if want := "[{whisk.system couchdb:5984 false} {a b nginx:443 false} {a 10.0.0.1:8080 false}]"; fmt.Sprint(got) != want || err != nil {
		t.Errorf("got %v and %v, want %s", got, err, want)
	}
	for _, text := range []string{"couchdb:5984", "=couchdb:5984", "a=couchdb", "a=:80", "a=couchdb:70000", "a=ftp://user:secret@host", "a=10.0.0.0/8"} {
		if _, err := parseGrants("--allow-service", []string{text}, false); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
