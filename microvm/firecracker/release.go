package firecracker

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"fireworks/internal/files"
)

// The official release.
const (
	Version    = "v1.16.2"
	ReleaseURL = "https://github.com/firecracker-microvm/firecracker/releases/download"
	// releaseSHA256 is that of the x86-64 archive. The checksum file comes from the same server as the archive, and so
	// guards only against accidents.
	releaseSHA256 = "32e3cdcd4081f91fe2b024a266f57dcb3b4e5fec5033e0cb22467ad7f7820bda"
)

const maxReleaseBytes = 256 << 20

// Installed returns where Install puts the binary, and whether it is there.
func Installed(cacheDir string) (string, bool) {
	binary := filepath.Join(cacheDir, "firecracker-"+Version, "firecracker")
	_, err := os.Stat(binary)
	return binary, err == nil
}

// Install downloads the release into the cache unless it is there, and returns the binary's path.
func Install(ctx context.Context, releaseURL, cacheDir string, progress io.Writer) (string, error) {
	return install(ctx, releaseURL, releaseSHA256, cacheDir, progress)
}

func install(ctx context.Context, releaseURL, pinned, cacheDir string, progress io.Writer) (_ string, err error) {
	binary, installed := Installed(cacheDir)
	if installed {
		return binary, nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("download Firecracker %s (--firecracker-bin names one that you have): %w", Version, err)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	url := fmt.Sprintf("%s/%s/firecracker-%[2]s-x86_64.tgz", strings.TrimSuffix(releaseURL, "/"), Version)
	fmt.Fprintln(progress, "Downloading", url)
	checksum, err := download(ctx, url+".sha256.txt")
	if err != nil {
		return "", err
	}
	release, err := download(ctx, url)
	if err != nil {
		return "", err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(string(checksum)), " ")
	if got := fmt.Sprintf("%x", sha256.Sum256(release)); got != want {
		return "", fmt.Errorf("its SHA-256 is %s, and the release's checksum file says %.64q", got, want)
	} else if got != pinned {
		return "", fmt.Errorf("its SHA-256 is %s, and that of the official release is %s", got, pinned)
	}
	scratch, err := files.NewScratch(ctx, filepath.Join(cacheDir, "tmp"))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	dir := filepath.Join(scratch.Path, "release")
	if err := unpackRelease(release, dir); err != nil {
		return "", err
	}
	if err := os.Rename(dir, filepath.Dir(binary)); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return binary, nil
}

func download(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxReleaseBytes))
}

func unpackRelease(release []byte, dir string) error {
	plain, err := gzip.NewReader(bytes.NewReader(release))
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	wanted := map[string]bool{"firecracker": true, "jailer": true}
	for r := tar.NewReader(plain); len(wanted) > 0; {
		header, err := r.Next()
		if err != nil {
			return fmt.Errorf("look for firecracker and jailer in the archive: %w", err)
		}
		if name, ok := strings.CutSuffix(path.Base(header.Name), "-"+Version+"-x86_64"); ok && wanted[name] {
			delete(wanted, name)
			content, err := io.ReadAll(r)
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(dir, name), content, 0o755); err != nil {
				return err
			}
		}
	}
	return nil
}
