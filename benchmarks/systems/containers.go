package systems

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"fireworks/benchmarks/workloads"
	"fireworks/internal/files"
	"fireworks/runtimes"
)

// Containers run the guest image's own files under runc and gVisor. They are called directly, with no daemon, and talk
// over pipes with no network, all of which makes them faster than under OpenWhisk.
type Containers struct {
	Images *runtimes.Cache
	Dir    string

	roots memo[string]
}

// Systems returns both, and the versions of those that are installed.
func (c *Containers) Systems(ctx context.Context) (all []System, versions []string) {
	for _, engine := range []struct {
		name, program string
		flags         []string
	}{{Runc, "runc", nil}, {GVisor, "runsc", []string{"--network=none", "--ignore-cgroups"}}} {
		output, err := exec.CommandContext(ctx, engine.program, "--version").Output()
		if err != nil {
			all = append(all, Missing(engine.name, fmt.Errorf("%w: run `apt-get install %s`", err, engine.program)))
			continue
		}
		version, _, _ := strings.Cut(string(output), "\n")
		versions = append(versions, version)
		command := append([]string{engine.program, "--root", filepath.Join(c.Dir, engine.program)}, engine.flags...)
		prepare := func(ctx context.Context, w workloads.Workload) (Trial, error) {
			bundle, err := c.bundle(ctx, w)
			trial := containerTrial(command, bundle, w)
			if err == nil {
				err = rehearse(ctx, trial)
			}
			return trial, err
		}
		// An engine that can run the no-op is not missing: with any other workload it has failed.
		probe := sync.OnceValue(func() error { _, err := prepare(ctx, workloads.PythonNoop()); return err })
		all = append(all, System{Name: engine.name, Prepare: func(ctx context.Context, w workloads.Workload) (Trial, error) {
			if err := probe(); err != nil {
				return nil, Unavailable{err}
			}
			return prepare(ctx, w)
		}})
	}
	return all, versions
}

// root mounts a kind's image from where the snapshots are. The mount ends with the benchmark's namespace.
func (c *Containers) root(ctx context.Context, name string) (string, error) {
	return c.roots.get(name, func() (string, error) {
		kind := workloads.KindOf(name)
		image, err := c.Images.Get(ctx, kind)
		if err != nil {
			return "", err
		}
		root := filepath.Join(c.Dir, string(kind.Language))
		if err := errors.Join(os.MkdirAll(root, 0o755), files.LinkOrCopy(image.Root, root+".erofs")); err != nil {
			return "", err
		}
		if output, err := exec.CommandContext(ctx, "mount", "-t", "erofs", "-o", "loop,ro", root+".erofs", root).CombinedOutput(); err != nil {
			return "", fmt.Errorf("mount the image: %w: %s", err, output)
		}
		return root, nil
	})
}

func (c *Containers) bundle(ctx context.Context, w workloads.Workload) (string, error) {
	type object = map[string]any
	root, err := c.root(ctx, w.Kind)
	if err != nil {
		return "", err
	}
	var mounts, namespaces []object
	for _, mount := range [][2]string{{"/proc", "proc"}, {"/dev", "tmpfs"}, {"/sys", "sysfs"}, {"/tmp", "tmpfs"}} {
		mounts = append(mounts, object{"destination": mount[0], "type": mount[1], "source": mount[1]})
	}
	for _, name := range []string{"pid", "network", "ipc", "uts", "mount"} {
		namespaces = append(namespaces, object{"type": name})
	}
	config, err := json.Marshal(object{
		"ociVersion": "1.0.2", "root": object{"path": root, "readonly": true}, "mounts": mounts, "linux": object{"namespaces": namespaces},
		"process": object{"args": bareCommand(w), "cwd": "/", "user": object{"uid": 0, "gid": 0}, "env": []string{"PATH=/usr/bin", "LANG=C.UTF-8"}},
	})
	if err != nil {
		return "", err
	}
	bundle, err := os.MkdirTemp(c.Dir, "bundle-")
	if err != nil {
		return "", err
	}
	return bundle, os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o600)
}

func containerTrial(command []string, bundle string, w workloads.Workload) Trial {
	return func(ctx context.Context, repeats int) ([]Answer, func() error, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Args = append(cmd.Args, "run", "--bundle", bundle, "fireworks-bench-"+uuid.NewString())
		var complaints bytes.Buffer
		cmd.Stderr, cmd.WaitDelay = &complaints, time.Minute
		to, toErr := cmd.StdinPipe()
		from, fromErr := cmd.StdoutPipe()
		// The runtime exits at the end of its input, and the engine then removes the container.
		end := func() error {
			defer cancel()
			to.Close()
			if err := cmd.Wait(); err != nil {
				return fmt.Errorf("%s: %w: %.400s", command[0], err, strings.Join(strings.Fields(complaints.String()), " "))
			}
			return nil
		}
		// An engine that is killed leaves its cgroup behind.
		cmd.Cancel = func() error { return errors.Join(to.Close(), from.Close()) }
		began := time.Now()
		if err := errors.Join(toErr, fromErr, cmd.Start()); err != nil {
			cancel()
			return nil, nothingToEnd, err
		}
		runtime := bareRuntime{to, bufio.NewReader(from)}
		if err := runtime.load(w, 0); err != nil {
			return nil, end, err
		}
		answers, err := runtime.answers(w, began, repeats, "cold", "warm")
		return answers, end, err
	}
}
