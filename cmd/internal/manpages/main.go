// Command manpages writes kdoctor's manual pages and shell completions below a folder.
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
		log.Fatal("usage: manpages FOLDER")
	}
	var errs []error
	in := func(dir string) string {
		dir = filepath.Join(os.Args[1], dir)
		errs = append(errs, os.MkdirAll(dir, 0o755))
		return dir
	}
	root := cli.Root()
	err := errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "kdoctor", Manual: "kdoctor"}, in("man/man1")),
		root.GenBashCompletionFileV2(in("bash-completion/completions")+"/kdoctor", true),
		root.GenZshCompletionFile(in("zsh/site-functions")+"/_kdoctor"),
		root.GenFishCompletionFile(in("fish/vendor_completions.d")+"/kdoctor.fish", true),
	)
	if err = errors.Join(append(errs, err)...); err != nil {
		log.Fatal(err)
	}
}
