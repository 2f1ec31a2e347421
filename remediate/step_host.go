package remediate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"kdoctor/internal/redact"
	"kdoctor/internal/sys/proc"
	"kdoctor/internal/sys/rootfs"
)

// sysctlWrite sets a key in the running kernel. Before is empty if the key did not exist yet.
type sysctlWrite struct {
	Key    string `json:"key"`
	Before string `json:"before"`
	After  string `json:"after"`
}

func (w *sysctlWrite) describe() Description {
	return Description{Text: fmt.Sprintf("Set %s = %s now", w.Key, w.After)}
}

func (w *sysctlWrite) apply(context.Context, *machine) error { return writeSysctl(w.Key, w.After) }

func (w *sysctlWrite) undo(context.Context, *machine) error {
	if err := writeSysctl(w.Key, w.Before); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func writeSysctl(key, value string) error {
	if path := proc.SysctlPath(key); value != "" && (rootfs.FS{}).Text(path) != value {
		return os.WriteFile(path, []byte(value+"\n"), 0o644)
	}
	return nil
}

// command runs one of the machine's own programs. Where Check is set, it succeeds exactly when Do
// is in effect.
type command struct {
	Do    []string `json:"do"`
	Undo  []string `json:"undo,omitempty"`
	Check []string `json:"check,omitempty"`
	Loose bool     `json:"loose,omitempty"` // a failure of Undo is harmless
}

func shell(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = redact.Quote(word)
	}
	return strings.Join(quoted, " ")
}

func execute(ctx context.Context, words ...string) ([]byte, error) {
	program := rootfs.FS{}.Which(words[0])
	if program == "" {
		return nil, fmt.Errorf("%s is not installed", words[0])
	}
	output, err := proc.Output(ctx, program, words[1:]...)
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		err = errors.New(redact.Line(string(exit.Stderr) + " (" + exit.Error() + ")"))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", shell(words), err)
	}
	return output, nil
}

func (c *command) describe() Description { return Description{Text: "Run " + shell(c.Do)} }

func (c *command) inEffect(ctx context.Context) bool {
	_, err := execute(ctx, c.Check...)
	return err == nil
}

func (c *command) apply(ctx context.Context, _ *machine) error {
	if c.Check != nil && c.inEffect(ctx) {
		return nil
	}
	_, err := execute(ctx, c.Do...)
	return err
}

func (c *command) undo(ctx context.Context, _ *machine) error {
	if c.Undo == nil || c.Check != nil && !c.inEffect(ctx) {
		return nil
	}
	if _, err := execute(ctx, c.Undo...); !c.Loose {
		return err
	}
	return nil
}

// nftRule puts a rule first in a chain. nft deletes only by handle, so a comment marks it.
type nftRule struct {
	Chain []string `json:"chain"` // family, table, name
	Rule  string   `json:"rule"`
}

func (r *nftRule) mark() string { return `"kdoctor: ` + r.Rule + `"` }

func (r *nftRule) words() []string {
	return slices.Concat([]string{"nft", "insert", "rule"}, r.Chain, strings.Fields(r.Rule))
}

func (r *nftRule) describe() Description { return Description{Text: "Run " + shell(r.words())} }

func (r *nftRule) handle(ctx context.Context) string {
	listing, _ := execute(ctx, append([]string{"nft", "--handle", "list", "chain"}, r.Chain...)...) // a chain that is gone has no rule
	if match := regexp.MustCompile(regexp.QuoteMeta(r.mark()) + ` # handle (\d+)`).FindSubmatch(listing); match != nil {
		return string(match[1])
	}
	return ""
}

func (r *nftRule) apply(ctx context.Context, _ *machine) (err error) {
	if r.handle(ctx) == "" {
		_, err = execute(ctx, append(r.words(), "comment", r.mark())...)
	}
	return err
}

func (r *nftRule) undo(ctx context.Context, _ *machine) (err error) {
	if handle := r.handle(ctx); handle != "" {
		_, err = execute(ctx, slices.Concat([]string{"nft", "delete", "rule"}, r.Chain, []string{"handle", handle})...)
	}
	return err
}
