package rootfs

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"fireworks/oci/internal/fault"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// An item is an entry of a layer.
type item struct {
	tar.Header
	text string
}

// parse reads entries that are written as "folder/", "file=text", "symlink->target", "hardlink=>target" and "device!".
func parse(layer string) (items []item) {
	for _, word := range strings.Fields(layer) {
		next := item{Header: tar.Header{Name: word, Mode: 0o644}}
		if name, target, ok := strings.Cut(word, "=>"); ok {
			next.Typeflag, next.Name, next.Linkname = tar.TypeLink, name, target
		} else if name, target, ok := strings.Cut(word, "->"); ok {
			next.Typeflag, next.Name, next.Linkname = tar.TypeSymlink, name, target
		} else if name, ok := strings.CutSuffix(word, "!"); ok {
			next.Typeflag, next.Name = tar.TypeChar, name
		} else if !strings.HasSuffix(word, "/") {
			next.Name, next.text, _ = strings.Cut(word, "=")
		}
		items = append(items, next)
	}
	return items
}

func pack(items ...item) ([]byte, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, each := range items {
		each.Format, each.Size = tar.FormatPAX, int64(len(each.text))
		if err := archive.WriteHeader(&each.Header); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(each.text)); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}

func packAll(layers string) (packed [][]byte) {
	for layer := range strings.SplitSeq(layers, "|") {
		packed = append(packed, must(pack(parse(layer)...)))
	}
	return packed
}

func newTree(t *testing.T) *Tree {
	spool := must(os.Create(filepath.Join(t.TempDir(), "spool")))
	t.Cleanup(func() { spool.Close() })
	return NewTree(spool, 16<<20)
}

func diffID(layer []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(layer)) }

// convert returns a file system that e2fsck has passed.
func convert(t *testing.T, layers ...[]byte) (string, error) {
	t.Helper()
	tree := newTree(t)
	for _, layer := range layers {
		if err := tree.Add(t.Context(), bytes.NewReader(layer), diffID(layer)); err != nil {
			return "", err
		}
	}
	out := must(os.Create(filepath.Join(t.TempDir(), "root.ext4")))
	defer out.Close()
	if err := tree.Write(t.Context(), out); err != nil {
		return "", err
	}
	// Its exit status is of no use. It misses lost+found and the padding of a bitmap, which matter only for writing.
	report, _ := exec.Command("/usr/sbin/e2fsck", "-fn", out.Name()).CombinedOutput()
	if complaints := harmless.ReplaceAllString(string(report), ""); strings.TrimSpace(complaints) != "" || !bytes.Contains(report, []byte("Pass 5")) {
		t.Fatalf("e2fsck says:\n%s", report)
	}
	return out.Name(), nil
}

var harmless = regexp.MustCompile(`(?m)^(e2fsck .*|Pass \d.*|/lost\+found not found.*|Padding at end of inode bitmap .*|\S+: (\*+ WARNING.*|\d+/\d+ files .*))$`)

func debugfs(image, command string) string {
	return string(must(exec.Command("/usr/sbin/debugfs", "-R", command, image).Output()))
}

// describe lists a file system in the words that parse reads, without the mount points that all have.
func describe(image, dir string, firstNames map[string]string) (words []string) {
	lines := strings.Fields(debugfs(image, "ls -p /"+dir)) // as /INODE/MODE/UID/GID/NAME/SIZE/
	name := func(line string) string { return strings.Split(line, "/")[5] }
	slices.SortFunc(lines, func(a, b string) int { return strings.Compare(name(a), name(b)) })
	for _, line := range lines {
		fields, at := strings.Split(line, "/"), path.Join(dir, name(line))
		inode, kind := fields[1], fields[2][:2]
		switch {
		case inode == "0" || name(line) == "." || name(line) == "..":
		case firstNames[inode] != "":
			words = append(words, at+"=>"+firstNames[inode])
		case kind == "04":
			if !slices.Contains([]string{"dev", "etc", "proc", "run", "sys", "tmp"}, at) {
				words = append(words, at+"/")
			}
			words = append(words, describe(image, at, firstNames)...)
		case kind == "12" && len(fields[6]) == 1:
			words = append(words, at+"->"+strings.Split(debugfs(image, "stat /"+at), `"`)[1])
		case kind == "12":
			words = append(words, at+"->"+debugfs(image, "cat /"+at))
		default:
			firstNames[inode] = at
			words = append(words, at+"="+debugfs(image, "cat /"+at))
		}
	}
	return words
}

var long = strings.Repeat("n", maxName)

// A bar separates layers.
var overlays = map[string]struct{ layers, want string }{
	"no files":                        {"", ""},
	"a later file wins":               {"a=1 b=1 | a=2 c=1 c=2", "a=2 b=1 c=2"},
	"whiteouts":                       {"a=1 d/x=1 e/x=1 e/y=1 | .wh.a .wh.d e/.wh.x .wh.none", "e/ e/y=1"},
	"a whiteout spares its layer":     {"a=1 b=1 d/x=1 | a=2 .wh.a .wh.b b=2 .wh.d d/y=2", "a=2 b=2 d/ d/y=2"},
	"a folder comes back empty":       {"d/x=1 | .wh.d | d/y=3", "d/ d/y=3"},
	"an opaque folder":                {"d/x=1 d/s/x=1 k=1 | d/s/y=2 d/.wh..wh..opq d/z=2 | d/w=3", "d/ d/s/ d/s/y=2 d/w=3 d/z=2 k=1"},
	"a file for a folder":             {"d/x=1 | d=2", "d=2"},
	"a folder for a file":             {"d=1 e=1 | d/ e/x=2", "d/ e/ e/x=2"},
	"a folder, a file and a folder":   {"d/x=1 | d=2 | d/y=3", "d/ d/y=3"},
	"a folder named twice":            {"d/x=1 d/ d/y=1", "d/ d/x=1 d/y=1"},
	"hard links":                      {"z=1 a=>z d/b=>./a", "a=1 d/ d/b=>a z=>a"},
	"a link's target is replaced":     {"a=1 b=>a c=>a | a=2", "a=2 b=1 c=>b"},
	"a link's target is deleted":      {"d/a=1 b=>d/a | .wh.d", "b=1"},
	"a link to a lower layer":         {"a=1 | b=>a | a=3", "a=3 b=1"},
	"names stay inside":               {"../../a=1 /b=1 ./c/../d=1 e=>../../a up->../../x", "a=1 b=1 d=1 e=>a up->../../x"},
	"links of one layer are followed": {"usr/bin/ bin->usr/bin bin/sh=1 out->/../.. out/a=1", "a=1 bin->usr/bin out->/../.. usr/ usr/bin/ usr/bin/sh=1"},
	"a folder hides a lower link":     {"usr/ bin->usr | bin/sh=2", "bin/ bin/sh=2 usr/"},
	"long names":                      {long + "/" + long + "=1 s->" + long, long + "/ " + long + "/" + long + "=1 s->" + long},
	"names that are not UTF-8":        {"\xff\xfe=1", "\xff\xfe=1"},
	"devices are dropped":             {"a=1 | a! dev/null! b=>dev/null", ""},
	"the guest's own files":           {"etc/hosts=1 etc/hostname/x=1 etc/resolv.conf->x etc/passwd=1 run/sys/x=1 run/x=1 .fireworks/x=1", "etc/passwd=1 run/x=1"},
	"mount points become folders":     {"proc=1 sys->x dev=1 run->/var/run tmp=1", ""},
	"a link for /tmp stays":           {"tmp->var/tmp", "tmp->var/tmp"},
	"an image's own lost+found":       {"lost+found/x=1", "lost+found/ lost+found/x=1"},
}

func TestLayersOverlayAsInDocker(t *testing.T) {
	for name, c := range overlays {
		t.Run(name, func(t *testing.T) {
			image := must(convert(t, packAll(c.layers)...))
			if got := strings.Join(describe(image, "", map[string]string{}), " "); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			root := debugfs(image, "ls -p /")
			for _, name := range []string{"dev", "etc", "proc", "run", "sys", "tmp"} {
				if !strings.Contains(root, "/0/0/"+name+"/") {
					t.Errorf("/%s is missing", name)
				}
			}
		})
	}
}

func TestOwnersModesTimesAndAttributesAreKept(t *testing.T) {
	capability := "\x01\x00\x00\x02\x00\x04" + strings.Repeat("\x00", 14)
	layers := [][]byte{must(pack(
		item{Header: tar.Header{Name: "./", Mode: 0o700}},
		item{Header: tar.Header{Name: "kept/", Mode: 0o1770, Uid: 5}},
		item{Header: tar.Header{Name: "etc/", Mode: 0o755, PAXRecords: map[string]string{xattrPrefix + "security.capability": "malformed"}}},
		item{Header: tar.Header{Name: "changed/", Mode: 0o700, Uid: 5}},
		item{Header: tar.Header{Name: "pipe", Typeflag: tar.TypeFifo, Mode: 0o600}},
		item{Header: tar.Header{Name: "su", Mode: 0o6755, Uid: 3_000_000, Gid: 70_000, ModTime: time.Unix(0x65000000, 1), PAXRecords: map[string]string{
			xattrPrefix + "security.capability": capability, xattrPrefix + "user.note": "hello", xattrPrefix + "user.overlay.opaque": "y",
			xattrPrefix + "trusted.overlay.redirect": "/", xattrPrefix + "security.selinux": "x",
		}}},
	)), must(pack(parse("kept/x changed/ implied/x")...))}
	image := must(convert(t, layers...))
	for file, wants := range map[string][]string{
		"/":        {"Mode: 0755"},
		"/tmp":     {"Mode: 01777"},
		"/kept":    {"Mode: 01770", "User: 5 "},
		"/changed": {"Mode: 0644", "User: 0 "},
		"/implied": {"Mode: 0755", "User: 0 "},
		"/pipe":    {"Type: FIFO"},
		"/su":      {"Mode: 06755", "User: 3000000 Group: 70000", "mtime: 0x65000000:00000004", `user.note (5) = "hello"`, "security.capability (20) = 01 00 00 02 00 04"},
	} {
		got := strings.Join(strings.Fields(debugfs(image, "stat "+file)), " ")
		for _, want := range wants {
			if !strings.Contains(got, want) || strings.Contains(got, "overlay") || strings.Contains(got, "selinux") {
				t.Errorf("%s: want %q and no other attributes in %s", file, want, got)
			}
		}
	}
	if got := debugfs(image, "stat /etc"); strings.Contains(got, "capability") {
		t.Errorf("the guest could not write into %s", got)
	}
	first, second := must(os.ReadFile(image)), must(os.ReadFile(must(convert(t, layers...))))
	if !bytes.Equal(first, second) || len(first)%Alignment != 0 {
		t.Error("want the same bytes each time, padded to the alignment")
	}
}

func wantFault(t *testing.T, err error, want string) {
	t.Helper()
	if _, ok := errors.AsType[*fault.Fault](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a fault with %q", err, want)
	}
}

func TestBadLayersAreRefused(t *testing.T) {
	for layers, want := range map[string]string{
		"etc->x":                        "/etc is not a folder",
		"a=>none":                       "hard link to no file",
		"d/ a=>d":                       "hard link to no file",
		"a=1 a/b=1":                     "is used as a folder",
		"a->b b->a a/x=1":               "too many symbolic links",
		"a->":                           "empty or too long",
		long + "n=1":                    "too long a name",
		long + "n/a=1":                  "too long a name",
		strings.Repeat(long+"/", 17):    "too long a name",
		strings.Repeat("d/", 200) + "a": "more than 128 folders deep",
		"lost+found=1":                  "does not fit an ext4",
		"a=" + strings.Repeat("0", 9<<20) + "|a=" + strings.Repeat("0", 9<<20): "too large",
	} {
		_, err := convert(t, packAll(layers)...)
		wantFault(t, err, want)
	}
	layer := packAll("a=" + strings.Repeat("0", 2000))[0]
	_, err := convert(t, layer[:1500])
	wantFault(t, err, "not a whole tar archive")
	_, err = convert(t, append(layer, make([]byte, 33<<20)...))
	wantFault(t, err, "too large")
	wantFault(t, newTree(t).Add(t.Context(), bytes.NewReader(layer), diffID(nil)), "does not match its digest")

	tree := newTree(t)
	tree.entries = maxEntries - 2
	implying := packAll("a/b/c")[0]
	wantFault(t, tree.Add(t.Context(), bytes.NewReader(implying), diffID(implying)), "more than 500000 files")
	tree = newTree(t)
	tree.textBytes = maxTextBytes
	wantFault(t, tree.Add(t.Context(), bytes.NewReader(layer), diffID(layer)), "names and attributes")
}

func TestOtherFailuresAreNotBlamedOnTheImage(t *testing.T) {
	layer, lost := packAll("a=1")[0], errors.New("lost")
	if err := newTree(t).Add(t.Context(), io.MultiReader(bytes.NewReader(layer[:600]), iotest.ErrReader(lost)), diffID(layer)); !errors.Is(err, lost) {
		t.Errorf("a failed download gave %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := newTree(t).Add(ended, bytes.NewReader(layer), diffID(layer)); !errors.Is(err, context.Canceled) {
		t.Errorf("an ended context gave %v", err)
	}
	unwritable := must(os.Open(newTree(t).spool.Name()))
	defer unwritable.Close()
	for _, err := range []error{NewTree(unwritable, 16<<20).Add(t.Context(), bytes.NewReader(layer), diffID(layer)), newTree(t).Write(t.Context(), unwritable)} {
		if _, ok := errors.AsType[*os.PathError](err); !ok {
			t.Errorf("a failed write gave %v", err)
		}
	}
}

// FuzzFlatten wants a refusal or a sound file system. It takes layers in the words of parse, and one more as raw bytes.
func FuzzFlatten(f *testing.F) {
	for _, c := range overlays {
		f.Add(c.layers, []byte{})
	}
	f.Add("d/a=1", packAll("d/.wh.a b=>d/a c->d c/x=1")[0])
	f.Fuzz(func(t *testing.T, words string, raw []byte) {
		var layers [][]byte
		for text := range strings.SplitSeq(words, "|") {
			if layer, err := pack(parse(text)...); err == nil {
				layers = append(layers, layer)
			}
		}
		if _, err := convert(t, append(layers, raw)...); err != nil {
			wantFault(t, err, "")
		}
	})
}
