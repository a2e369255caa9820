// Command bridge is the launcher in a guest on an OCI image. It starts the image's server, and turns the agent's messages
// into the /init and /run of OpenWhisk's action proxy protocol. docs/guest-protocol.md describes both sides.
//
// It is also the first step of that server's process, and stands in for the image's compiler.
package main

import (
	"fmt"
	"os"
)

func main() {
	var err error
	switch os.Args[0] {
	case enterName:
		enter()
	case compilerPath:
		err = standInForCompiler(os.Args[1:])
	default:
		newBridge().serve()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
