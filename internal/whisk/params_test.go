package whisk

import "testing"

func TestParametersKeepTheirOrderDigitsAndText(t *testing.T) {
	members, err := ParseObject([]byte(` {"z": 123456789012345678901234567890, "<é>": 1.0, "a": "\ud800", "z": 1e400} `))
	if got, want := string(members.Object()), `{"z":1e400,"<é>":1.0,"a":"\ud800"}`; err != nil || got != want {
		t.Fatalf("got %s, %v", got, err)
	}
	for _, text := range []string{"", "[1]", "null", "{nope", "{} {}"} {
		if _, err := ParseObject([]byte(text)); err == nil {
			t.Errorf("%q passed for an object", text)
		}
	}
}
