// Command kdoctor finds out why a kubeadm cluster does not come up, and mends it.
package main

import (
	"os"

	"kdoctor/cmd/internal/cli"
)

func main() { os.Exit(cli.Main()) }
