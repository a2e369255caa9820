package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	cpu, memory, pids = "cpu", "memory", "pids"

	procsFile = "cgroup.procs"
	// leaf takes the processes of a v2 cgroup that is to have children, since it cannot have both.
	leaf = "fireworks-main"
)

// A place is one cgroup in one hierarchy. Version 2 has one hierarchy, and version 1 usually one for each controller.
type place struct {
	dir         string
	v2          bool
	controllers []string
}

func (p place) child(name string) place { p.dir = filepath.Join(p.dir, name); return p }

func (p place) write(file string, value any) error {
	// A file that is missing must be reported as that, and creating it would be refused instead.
	handle, err := os.OpenFile(filepath.Join(p.dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(handle, value)
	return errors.Join(err, handle.Close())
}

func (p place) words(file string) []string {
	content, _ := os.ReadFile(filepath.Join(p.dir, file))
	return strings.Fields(string(content))
}

func (p place) offersControllers() bool {
	offered := p.words("cgroup.controllers")
	return !slices.ContainsFunc(p.controllers, func(c string) bool { return !slices.Contains(offered, c) })
}

// Check says which version the controllers have, or why VMs cannot be limited. It changes nothing.
func Check() (string, error) {
	parents, err := findParents()
	if err != nil {
		return "", err
	}
	return map[bool]string{false: "version 1", true: "version 2"}[parents[0].v2], nil
}

// findParents returns the cgroups in which ours are made: our own where possible, so that a service's or a container's
// limits cover its VMs.
func findParents() (parents []place, err error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	memberships, err := self.Cgroups()
	mounts, mountErr := self.MountInfo()
	if err := errors.Join(err, mountErr); err != nil {
		return nil, err
	}
	var tops []string
	for _, controller := range []string{memory, cpu, pids} {
		own, top, found := locate(controller, memberships, mounts)
		if !found {
			return nil, fmt.Errorf("VMs need the cgroup controller %s, and /sys/fs/cgroup lacks it", controller)
		}
		at := slices.IndexFunc(parents, func(p place) bool { return p.dir == own.dir })
		if at < 0 {
			at, parents, tops = len(parents), append(parents, own), append(tops, top)
		}
		parents[at].controllers = append(parents[at].controllers, controller)
	}
	for at, own := range parents {
		if own.v2 {
			if parents[at].dir = own.dividable(tops[at]); !parents[at].offersControllers() {
				return nil, fmt.Errorf("VMs need the cgroup controllers %v, and %s lacks some", own.controllers, parents[at].dir)
			}
		}
		if err := unix.Access(parents[at].dir, unix.W_OK); err != nil {
			return nil, fmt.Errorf("VMs need cgroups of their own in %s: %w", parents[at].dir, err)
		}
	}
	return parents, nil
}

// locate finds our own cgroup for a controller, and the top of its hierarchy.
func locate(controller string, memberships []procfs.Cgroup, mounts []*procfs.MountInfo) (own place, top string, found bool) {
	at := slices.IndexFunc(memberships, func(c procfs.Cgroup) bool { return slices.Contains(c.Controllers, controller) })
	v2 := at < 0
	if v2 {
		at = slices.IndexFunc(memberships, func(c procfs.Cgroup) bool { return c.HierarchyID == 0 })
	}
	for _, mount := range slices.Backward(mounts) {
		_, named := mount.SuperOptions[controller]
		if at >= 0 && strings.HasPrefix(mount.MountPoint, "/sys/fs/cgroup") && (v2 && mount.FSType == "cgroup2" || !v2 && named) {
			return place{dir: mount.MountPoint, v2: v2}.child(strings.TrimPrefix(memberships[at].Path, mount.Root)), mount.MountPoint, true
		}
	}
	return place{}, "", false
}

// dividable returns the v2 cgroup to use. One that we share, such as a terminal's, is not ours to divide.
func (p place) dividable(top string) string {
	switch {
	case filepath.Base(p.dir) == leaf:
		return filepath.Dir(p.dir)
	case slices.Equal(p.words(procsFile), []string{strconv.Itoa(os.Getpid())}) && p.offersControllers():
		return p.dir
	}
	return top
}

// delegate lets a cgroup's children use the controllers.
func (p place) delegate() error {
	if !p.v2 {
		return nil
	}
	enable := func() error { return p.write("cgroup.subtree_control", "+"+strings.Join(p.controllers, " +")) }
	if err := enable(); !errors.Is(err, unix.EBUSY) {
		return err
	}
	if err := os.MkdirAll(p.child(leaf).dir, 0o755); err != nil {
		return err
	}
	for _, pid := range p.words(procsFile) {
		if err := p.child(leaf).write(procsFile, pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return enable()
}
