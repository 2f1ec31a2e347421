package step

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"kdoctor/internal/finding/fix"
	"kdoctor/internal/redact"
)

// Command runs one of the node's own programs.
type Command struct {
	Do    []string `json:"do"`
	Undo  []string `json:"undo,omitempty"`
	Check []string `json:"check,omitempty"` // if set, it succeeds exactly when Do is in effect
	Loose bool     `json:"loose,omitempty"` // a failure of Undo is harmless
}

// CommandLine returns a command as it would be typed into a shell.
func CommandLine(argv []string) string {
	quoted := make([]string, len(argv))
	for i, word := range argv {
		quoted[i] = redact.Quote(word)
	}
	return strings.Join(quoted, " ")
}

func (c *Command) describe() fix.Description {
	return fix.Description{Text: "Run " + CommandLine(c.Do)}
}

func (c *Command) validate() error {
	return errors.Join(
		require("command", len(c.Do) > 0),
		require("undo command", c.Undo == nil || len(c.Undo) > 0),
		require("check command", c.Check == nil || len(c.Check) > 0),
	)
}

func (c *Command) check(t *Target) error { return t.hasProgram(c.Do[0]) }

func (c *Command) narrow(ctx context.Context, t *Target) (bool, error) {
	return c.Check == nil || !c.inEffect(ctx, t), nil
}

func (c *Command) inEffect(ctx context.Context, t *Target) bool {
	_, err := t.Run(ctx, c.Check...)
	return err == nil
}

func (c *Command) apply(ctx context.Context, t *Target) error {
	if c.Check != nil && c.inEffect(ctx, t) {
		return nil
	}
	_, err := t.Run(ctx, c.Do...)
	return err
}

func (c *Command) undo(ctx context.Context, t *Target) error {
	if c.Undo == nil {
		return nil
	}
	if c.Check != nil && !c.inEffect(ctx, t) {
		return nil
	}
	_, err := t.Run(ctx, c.Undo...)
	if c.Loose {
		return nil
	}
	return err
}

// NftRule puts a rule first in a chain. nft deletes only by handle, so a comment marks the rule.
type NftRule struct {
	Chain []string `json:"chain"` // family, table, name
	Rule  string   `json:"rule"`
}

// comment is how undo finds a rule that an earlier release added, so its text never changes.
func (r *NftRule) comment() string { return `"kdoctor: ` + r.Rule + `"` }

func (r *NftRule) insertCommand() []string {
	return slices.Concat([]string{"nft", "insert", "rule"}, r.Chain, strings.Fields(r.Rule))
}

func (r *NftRule) describe() fix.Description {
	return fix.Description{Text: "Run " + CommandLine(r.insertCommand())}
}

func (r *NftRule) validate() error {
	return errors.Join(require("chain", len(r.Chain) == 3), require("rule", r.Rule != ""))
}

func (r *NftRule) check(t *Target) error { return t.hasProgram("nft") }

func (r *NftRule) narrow(ctx context.Context, t *Target) (bool, error) {
	return r.handle(ctx, t) == "", nil
}

// handle returns the rule's handle, or "" if it is not in the chain.
func (r *NftRule) handle(ctx context.Context, t *Target) string {
	list := append([]string{"nft", "--handle", "list", "chain"}, r.Chain...)
	listing, _ := t.Run(ctx, list...) // a chain that is gone has no rule
	match := regexp.MustCompile(regexp.QuoteMeta(r.comment()) + ` # handle (\d+)`).FindSubmatch(listing)
	if match == nil {
		return ""
	}
	return string(match[1])
}

func (r *NftRule) apply(ctx context.Context, t *Target) error {
	if r.handle(ctx, t) != "" {
		return nil
	}
	_, err := t.Run(ctx, append(r.insertCommand(), "comment", r.comment())...)
	return err
}

func (r *NftRule) undo(ctx context.Context, t *Target) error {
	handle := r.handle(ctx, t)
	if handle == "" {
		return nil
	}
	_, err := t.Run(ctx, slices.Concat([]string{"nft", "delete", "rule"}, r.Chain, []string{"handle", handle})...)
	return err
}
