package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// enterName is what the bridge calls itself when it is to become the image's server.
const enterName = "fireworks-enter"

const usualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// enter does what a container runtime does between its fork and the image's command. It says why not on descriptor 3.
func enter() {
	unix.CloseOnExec(3)
	var entry wire.Entrypoint
	err := json.Unmarshal([]byte(os.Args[1]), &entry)
	if err == nil {
		err = become(entry)
	}
	fmt.Fprint(os.NewFile(3, "failure"), err)
	os.Exit(1)
}

func become(entry wire.Entrypoint) error {
	// Runtimes size their heaps by the limit that they find at the root of /sys/fs/cgroup.
	if err := errors.Join(
		unix.Mount("proc", "/proc", "proc", 0, ""),
		unix.Unmount("/sys/fs/cgroup", unix.MNT_DETACH),
		unix.Mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, "favordynmods"),
	); err != nil {
		return fmt.Errorf("cannot mount the kernel's file systems (%w)", err)
	}
	who, err := findUser(entry.User)
	if err != nil {
		return err
	}
	dir := cmp.Or(entry.Dir, "/")
	if err := cmp.Or(os.MkdirAll(dir, 0o755), os.Chdir(dir)); err != nil {
		return fmt.Errorf("cannot enter the working folder (%w)", err)
	}
	// Only the pipes' owner can open /dev/stdout.
	if err := cmp.Or(unix.Fchown(1, who.uid, -1), unix.Fchown(2, who.uid, -1),
		syscall.Setgroups(who.groups), syscall.Setgid(who.groups[0]), syscall.Setuid(who.uid)); err != nil {
		return fmt.Errorf("cannot become the user %q (%w)", entry.User, err)
	}
	host, _ := os.Hostname() // It cannot fail.
	env := entry.Env
	for _, usual := range [][2]string{{"PATH", usualPath}, {"HOSTNAME", host}, {"HOME", who.home}} {
		env = withVariable(env, usual[0], cmp.Or(variable(env, usual[0]), usual[1]))
	}
	program, err := lookPath(entry.Argv[0], env)
	if err != nil {
		return errors.New("executable file not found")
	}
	return fmt.Errorf("cannot execute %s (%w)", program, syscall.Exec(program, entry.Argv, env))
}

// lookPath finds a command as a process with that environment would.
func lookPath(command string, env []string) (string, error) {
	if err := os.Setenv("PATH", cmp.Or(variable(env, "PATH"), usualPath)); err != nil {
		return "", err
	}
	return exec.LookPath(command)
}

type account struct {
	uid int
	// groups starts with the primary one.
	groups []int
	home   string
}

// findUser takes USER or USER:GROUP, each a name or a number. A number need not be in the image's files.
func findUser(text string) (account, error) {
	name, group, _ := strings.Cut(text, ":")
	name = cmp.Or(name, "0")
	lookUp, found := user.Lookup, &user.User{Uid: name, Gid: "0", HomeDir: "/"}
	if isNumber(name) {
		lookUp = user.LookupId
	}
	var others []string
	if listed, err := lookUp(name); err == nil {
		found = listed
		others, _ = listed.GroupIds() // An image need not have /etc/group.
	} else if !isNumber(name) {
		return account{}, fmt.Errorf("there is no user %q", name)
	}
	if isNumber(group) {
		found.Gid, others = group, nil
	} else if group != "" {
		listed, err := user.LookupGroup(group)
		if err != nil {
			return account{}, fmt.Errorf("there is no group %q", group)
		}
		found.Gid, others = listed.Gid, nil
	}
	who := account{home: found.HomeDir}
	who.uid, _ = strconv.Atoi(found.Uid) // Package user has checked those of the files.
	for _, id := range append([]string{found.Gid}, others...) {
		if gid, _ := strconv.Atoi(id); !slices.Contains(who.groups, gid) {
			who.groups = append(who.groups, gid)
		}
	}
	return who, nil
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 31)
	return err == nil
}
