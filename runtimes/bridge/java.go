package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"fireworks/internal/wire"
	"fireworks/runtimes/guest"
)

// A jvm is the connection from our agent in one. runtimes/java has the other side.
type jvm struct {
	conn  net.Conn
	lines *bufio.Reader
	// pid is as the server's processes see it.
	pid string
}

// agents takes the connections of the JVMs that a server starts.
type agents struct {
	listener net.Listener
	found    chan []*jvm
}

// withJavaAgent has any JVM load our agent. A variable would also reach those that a JVM starts, and make each print a line,
// so it is only for an entry point that is no JVM itself.
func withJavaAgent(entry wire.Entrypoint, main string) (wire.Entrypoint, *agents, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return entry, nil, err
	}
	option := fmt.Sprintf("-javaagent:%s/java/agent.jar=%d", guest.KitDir, listener.Addr().(*net.TCPAddr).Port)
	if !strings.ContainsAny(main, " \t\r\n\"'") {
		option += "," + main
	}
	if filepath.Base(entry.Argv[0]) == "java" {
		entry.Argv = slices.Insert(slices.Clone(entry.Argv), 1, option)
	} else {
		const name = "JAVA_TOOL_OPTIONS"
		entry.Env = withVariable(entry.Env, name, strings.TrimSpace(option+" "+variable(entry.Env, name)))
	}
	a := &agents{listener, make(chan []*jvm, 1)}
	go a.accept()
	return entry, a, nil
}

func (a *agents) accept() {
	var jvms []*jvm
	for conn, err := a.listener.Accept(); err == nil; conn, err = a.listener.Accept() {
		j := &jvm{conn: conn, lines: bufio.NewReader(conn)}
		if word, pid := j.read(); word == "hello" {
			j.pid, jvms = pid, append(jvms, j)
		}
	}
	a.found <- jvms
}

// close returns those that still run.
func (a *agents) close() []*jvm {
	a.listener.Close()
	running := processes()
	return slices.DeleteFunc(<-a.found, func(j *jvm) bool {
		return !slices.ContainsFunc(running, func(p process) bool { return p.innerPID == j.pid })
	})
}

// read returns no word if the JVM has ended.
func (j *jvm) read() (word, rest string) {
	line, _ := j.lines.ReadString('\n')
	word, rest, _ = strings.Cut(strings.TrimSpace(line), " ")
	return word, rest
}

func (j *jvm) ask(command string) (word, rest string, err error) {
	fmt.Fprintln(j.conn, command)
	switch word, rest = j.read(); word {
	case "ready", "unsafe":
	case "failed":
		err = errors.New(rest)
	default:
		err = errNoAnswer
	}
	return word, rest, err
}

// prepare adds the agent's verdict to the hypercall.
func (j *jvm) prepare(acceptsSharing bool, hypercall *wire.Message) error {
	command := "snapshot"
	if acceptsSharing {
		command += " accepts-sharing"
	}
	word, rest, err := j.ask(command)
	if word == "unsafe" {
		hypercall.Unsafe = rest
	} else if rest == "hooks" {
		hypercall.AfterRestore = true
	}
	return err
}

// tell is for a command that the agent cannot decline.
func (j *jvm) tell(command string) error {
	word, _, err := j.ask(command)
	if err == nil && word != "ready" {
		return errNoAnswer
	}
	return err
}
