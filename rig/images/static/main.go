// The server of the test image "static", which holds no other file. It reports what it was given and where it runs.
package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"
)

const mebibyte = 1 << 20

// initReport is what /init got, with a digest in place of the code.
type initReport struct {
	Name       string         `json:"name"`
	Main       string         `json:"main"`
	Binary     bool           `json:"binary"`
	Env        map[string]any `json:"env"`
	CodeLength int64          `json:"codeLength"`
	CodeSHA256 string         `json:"codeSHA256"`
}

// steering is the parameters that change what a run does, in the order in which they apply.
type steering struct {
	Stdout, Stderr                 string
	SleepMs, AllocateMiB, WriteMiB int
	Get                            string
	Exit                           *int
	Status                         int
	Body                           *string
}

type server struct {
	token string

	mu   sync.Mutex
	init *initReport
	runs int
	kept [][]byte
}

func main() {
	if _, set := os.LookupEnv("NEVER_LISTEN"); set {
		time.Sleep(24 * time.Hour)
		return
	}
	s := &server{token: rand.Text()}
	http.HandleFunc("POST /init", answering(s.initialise))
	http.HandleFunc("POST /run", answering(s.run))
	log.Fatal(http.ListenAndServe(":8080", nil))
}

func answering(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if err := handle(w, r); err != nil {
			w.WriteHeader(http.StatusBadGateway)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()})
		}
	}
}

func (s *server) initialise(w http.ResponseWriter, r *http.Request) error {
	// Large code must not count against the memory of later runs.
	defer debug.FreeOSMemory()
	var request struct {
		Value struct {
			initReport
			Code string
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return err
	}
	report := request.Value.initReport
	if reason, set := report.Env["FAIL_INIT"]; set {
		return errors.New(fmt.Sprint(reason))
	}
	var code io.Reader = strings.NewReader(request.Value.Code)
	if report.Binary {
		code = base64.NewDecoder(base64.StdEncoding, code)
	}
	digest := sha256.New()
	length, err := io.Copy(digest, code)
	if err != nil {
		return fmt.Errorf("decoding the code: %w", err)
	}
	report.CodeLength, report.CodeSHA256 = length, hex.EncodeToString(digest.Sum(nil))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.init != nil {
		return errors.New("/init came twice")
	}
	s.init = &report
	_, err = io.WriteString(w, `{"ok":true}`)
	return err
}

func (s *server) run(w http.ResponseWriter, r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	var request struct{ Value json.RawMessage }
	if err := json.Unmarshal(body, &request); err != nil {
		return err
	}
	var steer steering
	if bytes.HasPrefix(request.Value, []byte("{")) {
		if err := json.Unmarshal(request.Value, &steer); err != nil {
			return err
		}
	}
	report, err := surroundings()
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.runs++
	report["run"], report["init"], report["token"], report["runs"] = json.RawMessage(body), s.init, s.token, s.runs
	s.mu.Unlock()

	if err := s.obey(steer, report); err != nil {
		return err
	}
	w.WriteHeader(cmp.Or(steer.Status, http.StatusOK))
	if steer.Body != nil {
		_, err = io.WriteString(w, *steer.Body)
		return err
	}
	return json.NewEncoder(w).Encode(report)
}

func (s *server) obey(steer steering, report map[string]any) (err error) {
	fmt.Fprint(os.Stdout, steer.Stdout)
	fmt.Fprint(os.Stderr, steer.Stderr)
	time.Sleep(time.Duration(steer.SleepMs) * time.Millisecond)
	for range steer.AllocateMiB {
		s.mu.Lock()
		s.kept = append(s.kept, bytes.Repeat([]byte{1}, mebibyte))
		s.mu.Unlock()
	}
	if steer.WriteMiB > 0 {
		if err := writeFile(steer.WriteMiB); err != nil {
			return err
		}
	}
	if steer.Get != "" {
		if report["got"], err = get(steer.Get); err != nil {
			return err
		}
	}
	if steer.Exit != nil {
		os.Exit(*steer.Exit)
	}
	return nil
}

func surroundings() (map[string]any, error) {
	cwd, cwdErr := os.Getwd()
	hostname, hostErr := os.Hostname()
	environment := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		environment[name] = value
	}
	// It is empty where no cgroup is mounted.
	memoryMax, _ := os.ReadFile("/sys/fs/cgroup/memory.max")
	return map[string]any{
		"uid": os.Getuid(), "gid": os.Getgid(), "pid": os.Getpid(), "cwd": cwd, "args": os.Args, "environment": environment,
		"hostname": hostname, "cpus": runtime.NumCPU(), "memoryMax": strings.TrimSpace(string(memoryMax)),
	}, errors.Join(cwdErr, hostErr)
}

func writeFile(mebibytes int) error {
	file, err := os.CreateTemp(".", "written")
	if err != nil {
		return err
	}
	block := bytes.Repeat([]byte{1}, mebibyte)
	for i := 0; i < mebibytes && err == nil; i++ {
		_, err = file.Write(block)
	}
	return errors.Join(err, file.Close())
}

func get(url string) (string, error) {
	response, err := (&http.Client{Timeout: 20 * time.Second}).Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
