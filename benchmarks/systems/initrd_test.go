package systems

import (
	"bytes"
	"testing"

	"github.com/cavaliergopher/cpio"
)

// initrdOf packs pairs of a name and a content as the image's build does.
func initrdOf(t *testing.T, files ...[2]string) []byte {
	var archive bytes.Buffer
	w := cpio.NewWriter(&archive)
	for _, file := range files {
		if err := w.WriteHeader(&cpio.Header{Name: file[0], Mode: cpio.TypeReg | 0o755, Size: int64(len(file[1]))}); err != nil {
			t.Fatal(err)
		}
		if _, err := w.Write([]byte(file[1])); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestABareInitrdDiffersFromTheImagesOnlyInItsInit(t *testing.T) {
	with := func(init string) []byte {
		return initrdOf(t, [2]string{"init", init}, [2]string{"01-brd.ko", "a module"}, [2]string{"02-erofs.ko", "another"})
	}
	got, err := replaceInit(with("the whole agent"), []byte("bare!"))
	if want := with("bare!"); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAnInitrdWithNoInitIsRefused(t *testing.T) {
	if _, err := replaceInit(initrdOf(t, [2]string{"agent", "the whole agent"}), []byte("bare")); err == nil {
		t.Error("a baseline would have booted the agent")
	}
}
