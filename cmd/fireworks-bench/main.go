// Command fireworks-bench is what `fireworks bench` runs. It is a program of its own so that the servers, which run as
// root, link neither the benchmark nor the rig.
package main

import (
	"os"

	"fireworks/cmd/internal/cli"
)

func main() { os.Exit(cli.Execute(benchCommand(), os.Args[1:])) }
