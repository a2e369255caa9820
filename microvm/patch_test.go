package microvm

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/internal/files"
)

const (
	memoryVariable = "MICROVM_TEST_MEMORY"
	askCanPatch    = "?"
	halfBytes      = 8 << 20
)

// TestMain can stand in for a hypervisor. It maps a file in two halves, and answers each line with their checksum.
func TestMain(m *testing.M) {
	path := os.Getenv(memoryVariable)
	switch path {
	case "":
		os.Exit(m.Run())
	case askCanPatch:
		fmt.Print(CanPatch())
		return
	}
	file := must(os.Open(path))
	var halves [2][]byte
	for n := range halves {
		halves[n] = must(unix.Mmap(int(file.Fd()), int64(n)*halfBytes, halfBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE))
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(crc32.Update(crc32.ChecksumIEEE(halves[0]), crc32.IEEETable, halves[1]))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startClone returns a process that maps a new memory file, that file, and a check of what the process sees there.
func startClone(t *testing.T) (p *Process, path string, sees func(want []byte)) {
	path = filepath.Join(t.TempDir(), MemoryFile)
	file := must(os.Create(path))
	for range 2 * halfBytes / 4096 {
		must(file.Write(bytes.Repeat([]byte("base"), 1024)))
	}
	must(0, errors.Join(file.Sync(), file.Close()))
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{memoryVariable + "=" + path}
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	must(0, cmd.Start())
	t.Cleanup(func() { must(0, errors.Join(input.Close(), cmd.Wait())) })
	sees = func(want []byte) {
		t.Helper()
		var sum uint32
		must(io.WriteString(input, "\n"))
		if must(fmt.Fscanln(output, &sum)); sum != crc32.ChecksumIEEE(want) {
			t.Error("the process sees other memory")
		}
	}
	sees(must(os.ReadFile(path)))
	return &Process{process: cmd.Process}, path, sees
}

func TestAPatchReachesEveryMappingAndNotTheFile(t *testing.T) {
	p, path, sees := startClone(t)
	base := must(os.ReadFile(path))
	patch := Patch{{halfBytes - 4096, bytes.Repeat([]byte("across"), 2000)}}
	for n := range int64(mostVectors + 10) {
		patch = append(patch, Piece{n * 4096, fmt.Append(nil, n)})
	}
	want := slices.Clone(base)
	for _, piece := range patch {
		copy(want[piece.Offset:], piece.Bytes)
	}
	must(0, p.Patch(patch))
	if sees(want); !bytes.Equal(must(os.ReadFile(path)), base) {
		t.Error("the file has changed")
	}
	if p.Patch(Patch{{0, []byte("first")}, {2*halfBytes - 1, []byte("beyond")}}) == nil {
		t.Error("a piece beyond the memory's end was taken")
	}
	sees(want)
}

func TestPatchesAreOfferedOnlyWithTheRightToWriteThem(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it takes root")
	}
	for capability, want := range map[string]string{"-sys_nice": "true", "-sys_ptrace": "false"} {
		cmd := exec.Command("setpriv", "--bounding-set", capability, "--inh-caps", "-all", os.Args[0])
		cmd.Env = append(os.Environ(), memoryVariable+"="+askCanPatch)
		if got := string(must(cmd.Output())); got != want {
			t.Errorf("with %s it says %s", capability, got)
		}
	}
}

func TestAPatchIsCutExactlyAroundWhatItMustLeaveAlone(t *testing.T) {
	got := Patch{{0, []byte("ab")}, {8, []byte("cdefghij")}, {11, []byte("k")}, {13, []byte("lm")}}.Without(10, 14)
	if want := (Patch{{0, []byte("ab")}, {8, []byte("cd")}, {14, []byte("ij")}, {14, []byte("m")}}); !reflect.DeepEqual(got, want) {
		t.Errorf("it is %v", got)
	}
}

func TestNoPatchGoesToTheIDOfAHypervisorThatHasEnded(t *testing.T) {
	p, path, sees := startClone(t)
	// The process stands for another that has been given the ID.
	p.init()
	close(p.exited)
	if err := p.Patch(Patch{{0, []byte("secret")}}); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("it gave %v", err)
	}
	sees(must(os.ReadFile(path)))
}

func TestAPatchedCloneGetsNoMemoryFileToBeSavedIn(t *testing.T) {
	_, path, _ := startClone(t)
	capture := Capture{From: Restore{Memory: path, Patch: func() (Patch, error) { return nil, nil }}, Into: t.TempDir()}
	if err := capture.LendNewMemory(filepath.Join(t.TempDir(), MemoryFile)); err == nil || len(must(os.ReadDir(capture.Into))) > 0 {
		t.Errorf("it gave %v", err)
	}
}

func TestALongPauseGivesBackTheFilesPagesAndLosesNothing(t *testing.T) {
	p, path, sees := startClone(t)
	var disk unix.Statfs_t
	if must(0, unix.Statfs(path, &disk)); os.Geteuid() != 0 || disk.Type == unix.TMPFS_MAGIC {
		t.Skip("it takes root, and a temporary folder on a disk")
	}
	want := must(os.ReadFile(path))
	must(0, p.Patch(Patch{{0, want[:copy(want, bytes.Repeat([]byte("own!"), 1<<18))]}}))
	before := files.SizeOf(must(p.Touched()))
	long, ended := make(chan time.Time), make(chan struct{})
	defer close(ended)
	go p.rest(long, ended)
	// The second is taken only when the first has been dealt with.
	long <- time.Now()
	long <- time.Now()
	if after := files.SizeOf(must(p.Touched())); before != 2*halfBytes || after < 1<<20 || after > halfBytes {
		t.Errorf("it held %d bytes, and holds %d", before, after)
	}
	sees(want)
}
