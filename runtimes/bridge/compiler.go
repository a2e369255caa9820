package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

// An ActionLoop server unpacks source into a folder, and has the program in OW_COMPILER fill a second one beside it. For a
// snapshot, the bridge stands in for that program and sets both folders aside. In each clone it puts them back. The server
// passes none of its variables on, so the two steps share a file.
const (
	compilerPath    = guest.KitDir + "/compile"
	compilationPath = guest.KitDir + "/compilation.json"
	// savedName is no number, and so is not taken for a version of the action.
	savedName = ".fireworks-compiled"
)

type compilation struct {
	Compiler string
	// Args are the entry point and the two folders. They are set once the compiler has succeeded with them.
	Args []string
}

func readCompilation() (c compilation, err error) {
	text, err := os.ReadFile(compilationPath)
	if err == nil {
		err = json.Unmarshal(text, &c)
	}
	return c, err
}

// write lets the image's user write too.
func (c compilation) write() error {
	return errors.Join(os.WriteFile(compilationPath, encode(c), 0o666), os.Chmod(compilationPath, 0o666))
}

func withSavedCompilation(entry wire.Entrypoint) wire.Entrypoint {
	if _, err := os.Stat(compilationPath); err == nil {
		entry.Env = withVariable(entry.Env, wire.CompilerVariable, compilerPath)
	}
	return entry
}

// compileOnce reports whether the compiler has run. If the server did not need it, the action has been started instead.
func compileOnce(load *wire.Message) (bool, error) {
	entry := load.Server.Entrypoint
	if err := errors.Join(compilation{Compiler: variable(entry.Env, wire.CompilerVariable)}.write(), os.Symlink(guest.BridgePath, compilerPath)); err != nil {
		return false, err
	}
	// Each clone's server prints what it has to say itself.
	s, err := startServer(withSavedCompilation(entry), load, io.Discard, io.Discard)
	if err != nil {
		return false, err
	}
	defer s.kill()
	conn, err := s.awaitListening()
	if err == nil {
		err = initialize(conn, load)
	}
	if c, _ := readCompilation(); c.Args != nil {
		return true, nil
	}
	return false, err
}

func standInForCompiler(args []string) error {
	c, err := readCompilation()
	if err != nil {
		return err
	}
	if len(args) != 3 || filepath.Dir(args[1]) != filepath.Dir(args[2]) || c.Args != nil && !slices.Equal(args, c.Args) {
		return runCompiler(c.Compiler, args)
	}
	version := filepath.Dir(args[1])
	saved := filepath.Join(filepath.Dir(version), savedName)
	if c.Args != nil {
		// A server that compiles twice in one VM finds them gone.
		if _, err := os.Stat(saved); err != nil {
			return runCompiler(c.Compiler, args)
		}
		return errors.Join(os.RemoveAll(version), os.Rename(saved, version))
	}
	// The server takes any output for a failure.
	if complaint, err := exec.Command(c.Compiler, args...).CombinedOutput(); err != nil || len(complaint) > 0 {
		_, _ = os.Stdout.Write(complaint)
		return err
	}
	if err := os.Rename(version, saved); err != nil {
		return err
	}
	c.Args = args
	return errors.Join(os.WriteFile(compilationPath, encode(c), 0), errors.New("the action is compiled for a snapshot, and is not to be started"))
}

func runCompiler(compiler string, args []string) error {
	program, err := exec.LookPath(compiler)
	if err != nil {
		return err
	}
	return syscall.Exec(program, append([]string{compiler}, args...), os.Environ())
}
