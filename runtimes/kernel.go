package runtimes

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cavaliergopher/cpio"
	"github.com/klauspost/compress/zstd"
)

// unpackKernel writes dir/vmlinux from the package's bzImage. Firecracker boots only the ELF file, and QEMU is spared
// from decompressing under emulation.
func unpackKernel(dir string) error {
	found, _ := filepath.Glob(filepath.Join(dir, "kernel", "boot", "vmlinuz-*"))
	if len(found) != 1 {
		return fmt.Errorf("the kernel package holds %d kernels, not one", len(found))
	}
	image, err := os.ReadFile(found[0])
	if err != nil {
		return err
	}
	// The offsets are those of the x86 boot protocol. The payload ends with its unpacked size, in four bytes.
	start := (int(image[0x1f1])+1)*512 + int(binary.LittleEndian.Uint32(image[0x248:]))
	payload := image[start : start+int(binary.LittleEndian.Uint32(image[0x24c:]))-4]
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		return err
	}
	defer decoder.Close()
	elf, err := decoder.DecodeAll(payload, nil)
	if err != nil {
		return fmt.Errorf("unpack %s: %w", found[0], err)
	}
	return writeReadOnly(filepath.Join(dir, "vmlinux"), elf)
}

// addKernel gives an image's folder the Debian layer's kernel, and an initramfs. That has the agent as /init, the modules that
// it needs to reach the root file system, and what any further folders hold.
func addKernel(dir, debian string, agent []byte, folders ...string) error {
	var archive bytes.Buffer
	w := cpio.NewWriter(&archive)
	add := func(name string, mode cpio.FileMode, content []byte) error {
		if err := w.WriteHeader(&cpio.Header{Name: name, Mode: mode | 0o755, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := w.Write(content)
		return err
	}
	err := add("init", cpio.TypeReg, agent)
	for _, folder := range append(folders, filepath.Join(debian, "modules")) {
		err = errors.Join(err, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || name == "." {
				return err
			} else if entry.IsDir() {
				return add(name, cpio.TypeDir, nil)
			}
			content, err := os.ReadFile(filepath.Join(folder, name))
			return errors.Join(err, add(name, cpio.TypeReg, content))
		}))
	}
	if err := errors.Join(err, w.Close(), os.Link(filepath.Join(debian, "vmlinux"), filepath.Join(dir, "vmlinux"))); err != nil {
		return err
	}
	return writeReadOnly(filepath.Join(dir, "initrd"), archive.Bytes())
}

// writeReadOnly makes a file that a jailed hypervisor can read, whatever the umask.
func writeReadOnly(path string, content []byte) error {
	return errors.Join(os.WriteFile(path, content, 0o444), os.Chmod(path, 0o444))
}
