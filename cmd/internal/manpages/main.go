// Command manpages writes kdoctor's manual pages and shell completions below a directory.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"kdoctor/cmd/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manpages DIR")
	}
	if err := generate(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// generate lays the files out as they are below /usr/share.
func generate(base string) error {
	man := filepath.Join(base, "man/man1")
	bash := filepath.Join(base, "bash-completion/completions")
	zsh := filepath.Join(base, "zsh/site-functions")
	fish := filepath.Join(base, "fish/vendor_completions.d")
	for _, dir := range []string{man, bash, zsh, fish} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	root := cli.Root()
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "kdoctor", Manual: "kdoctor"}, man),
		root.GenBashCompletionFileV2(filepath.Join(bash, "kdoctor"), true),
		root.GenZshCompletionFile(filepath.Join(zsh, "_kdoctor")),
		root.GenFishCompletionFile(filepath.Join(fish, "kdoctor.fish"), true),
	)
}
