package testbed

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/vishvananda/netns"
)

// A Namespace is the network of another machine.
type Namespace struct{ netns.NsHandle }

// NewNamespace makes one that has only its loopback.
func NewNamespace() (n Namespace, err error) {
	err = onOwnThread(func() (err error) { n.NsHandle, err = netns.New(); return err })
	return n, err
}

// onOwnThread gives a function a thread whose namespace it may change.
func onOwnThread(do func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	return errors.Join(do(), netns.Set(home))
}

// Path names the namespace to `ip`.
func (n Namespace) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.NsHandle) }

// Do runs a function in the namespace.
func (n Namespace) Do(do func() error) error {
	return onOwnThread(func() error {
		if err := netns.Set(n.NsHandle); err != nil {
			return err
		}
		return do()
	})
}

// Shell runs a script there.
func (n Namespace) Shell(script string) (output string, err error) {
	err = n.Do(func() (err error) { output, err = Shell(script); return err })
	return output, err
}
