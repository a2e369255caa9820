// Command getfirecracker downloads the Firecracker release that fireworks uses, for scripts/container.sh, and prints the
// binary's path. fireworks itself does so only on a machine with KVM, which one that builds images need not be.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"fireworks/microvm/firecracker"
)

func main() {
	url := flag.String("url", "", "where Firecracker's releases are (default: the official place)")
	dir := flag.String("cache-dir", ".", "folder to download into")
	flag.Parse()
	if *url == "" {
		*url = firecracker.ReleaseURL
	}
	binary, err := firecracker.Install(context.Background(), *url, *dir, os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(binary)
}
