// The server of the test image "shell". Like openwhisk/dockerskeleton it starts a process for each run, and like
// ActionLoop it hands source to the program that OW_COMPILER names.
package main

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	marker = "XXX_THE_END_OF_A_WHISK_ACTIVATION_XXX"
	// Linux refuses a longer argument.
	longestArgument = 131071
)

type action struct {
	program string
	env     []string
}

func main() {
	// An action without code runs the image's own program.
	a := &action{program: "/action/exec"}
	http.HandleFunc("POST /init", answering(a.initialise))
	http.HandleFunc("POST /run", answering(a.run))
	log.Fatal(http.ListenAndServe(":8080", nil))
}

func answering(handle func(*json.Decoder) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer, err := handle(json.NewDecoder(r.Body))
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			answer, _ = json.Marshal(map[string]string{"error": err.Error()})
		}
		_, _ = w.Write(answer)
	}
}

func (a *action) initialise(body *json.Decoder) ([]byte, error) {
	var request struct {
		Value struct {
			Main, Code string
			Binary     bool
			Env        map[string]json.RawMessage
		}
	}
	if err := body.Decode(&request); err != nil {
		return nil, err
	}
	given := request.Value
	for name, value := range given.Env {
		a.env = append(a.env, name+"="+text(value))
	}
	if given.Code != "" {
		folder := nextFolder()
		source, built := filepath.Join(folder, "src"), filepath.Join(folder, "bin")
		if err := save(given.Code, given.Binary, source); err != nil {
			return nil, err
		}
		if err := a.compile(given.Main, source, built); err != nil {
			return nil, err
		}
		a.program = filepath.Join(built, "exec")
	}
	return []byte(`{"ok":true}`), nil
}

func nextFolder() string {
	// There is no such folder before the first /init.
	entries, _ := os.ReadDir("action")
	highest := 0
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			highest = max(highest, n)
		}
	}
	return filepath.Join("action", strconv.Itoa(highest+1))
}

// save leaves the file exec in the folder.
func save(code string, binary bool, folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	program := filepath.Join(folder, "exec")
	if !binary {
		return os.WriteFile(program, []byte(code), 0o755)
	}
	content, err := base64.StdEncoding.DecodeString(code)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return err
	}
	if err := os.CopyFS(folder, archive); err != nil {
		return err
	}
	return os.Chmod(program, 0o755)
}

func (a *action) compile(entry, source, built string) error {
	code, err := os.ReadFile(filepath.Join(source, "exec"))
	if err != nil {
		return err
	}
	compiler := os.Getenv("OW_COMPILER")
	if compiler == "" || bytes.HasPrefix(code, []byte("#!")) || bytes.HasPrefix(code, []byte("\x7fELF")) {
		return os.Rename(source, built)
	}
	if err := os.Mkdir(built, 0o755); err != nil {
		return err
	}
	cmd := exec.Command(compiler, entry, source, built)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, a.env...)
	output, err := cmd.CombinedOutput()
	if len(output) > 0 {
		return errors.New(string(output))
	}
	return err
}

func (a *action) run(body *json.Decoder) ([]byte, error) {
	defer fmt.Fprintln(os.Stdout, marker)
	defer fmt.Fprintln(os.Stderr, marker)
	var request map[string]json.RawMessage
	if err := body.Decode(&request); err != nil {
		return nil, err
	}
	parameters := request["value"]
	delete(request, "value")

	cmd := exec.Command(a.program)
	if len(parameters) <= longestArgument {
		cmd.Args = append(cmd.Args, string(parameters))
	}
	cmd.Env = append(os.Environ(), a.env...)
	for name, value := range request {
		cmd.Env = append(cmd.Env, "__OW_"+strings.ToUpper(name)+"="+text(value))
	}
	cmd.Stdin, cmd.Stderr = bytes.NewReader(parameters), os.Stderr
	output, err := cmd.Output()
	// As in the stock image, the last line decides, and not the exit status.
	if cmd.ProcessState == nil {
		return nil, err
	}
	trimmed := bytes.TrimSpace(output)
	lastLine := bytes.LastIndexByte(trimmed, '\n') + 1
	logs, result := trimmed[:lastLine], trimmed[lastLine:]
	if !json.Valid(result) || (result[0] != '{' && result[0] != '[') {
		fmt.Printf("%s\n", trimmed)
		return nil, errors.New("the action's last line is not a JSON object or array")
	}
	fmt.Printf("%s", logs)
	return result, nil
}

// text is a JSON string's content, and any other value's JSON.
func text(value json.RawMessage) string {
	var content string
	if json.Unmarshal(value, &content) != nil {
		return string(value)
	}
	return content
}
