package standalone

import (
	"os"
	"syscall"
	"testing"

	"fireworks/invoker/standalone/keys"
)

func TestRenewingAKeyChangesNothingElseInWskprops(t *testing.T) {
	dir := t.TempDir()
	path, ring := PropsPath(dir), keys.In(dir)
	must(ring.Create(FirstNamespace))
	guest, alice := must(RenewKey(dir, FirstNamespace)), must(ring.Create("alice"))
	owner := os.Getuid()
	if owner == 0 {
		owner = 1234
	}
	if err := WriteProps(dir, "http://[::1]:1", guest, owner); err != nil {
		t.Fatal(err)
	}
	guest = must(RenewKey(dir, FirstNamespace))
	same(t, "the file", string(must(os.ReadFile(path))), "APIHOST=http://[::1]:1\nAUTH="+guest+"\nAPIGW_ACCESS_TOKEN=unused\n")

	// wsk writes its properties in any order.
	const rest = "\r\nAPIVERSION=v1\r\nAPIHOST=https://example.test\r\n"
	if err := os.WriteFile(path, []byte("AUTH="+alice+rest), 0); err != nil {
		t.Fatal(err)
	}
	must(RenewKey(dir, FirstNamespace))
	same(t, "with another's key", string(must(os.ReadFile(path))), "AUTH="+alice+rest)
	alice = must(RenewKey(dir, "alice"))
	same(t, "with that one renewed", string(must(os.ReadFile(path))), "AUTH="+alice+rest)
	info := must(os.Stat(path))
	same(t, "owner and mode", []int{int(info.Sys().(*syscall.Stat_t).Uid), int(info.Mode())}, []int{owner, 0o600})
}
