package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kdoctor/internal/finding/fix"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/safefile"
	"kdoctor/remediate/internal/reissue"
)

// Issuance replaces a certificate and its key with new ones of the same kind, from the same CA.
type Issuance struct {
	CA     string   `json:"ca"`
	Cert   string   `json:"cert"`
	Key    string   `json:"key"`              // the same as Cert for a kubeconfig or the kubelet's store
	Names  []string `json:"names,omitempty"`  // if set, they replace the SANs
	Policy string   `json:"policy,omitempty"` // the key's algorithm and the lifetime, for the plan

	Edits []*FileEdit `json:"edits,omitempty"` // known once it is issued

	kubeadmInput
}

// kubeadmInput is what version 1 passed to kubeadm. The old certificate has all of it.
type kubeadmInput struct {
	Name     *string  `json:"name,omitempty"`
	User     string   `json:"user,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	Node     *string  `json:"node,omitempty"`
	Address  *string  `json:"address,omitempty"`
	Services string   `json:"services,omitempty"`
	Domain   string   `json:"domain,omitempty"`
}

// NewIssuance returns the step that renews a certificate as it is, or the reason why that cannot be done.
func NewIssuance(fs rootfs.FS, ca, cert, key string) (*Issuance, error) {
	issuance := &Issuance{CA: ca, Cert: cert, Key: key}
	original, err := issuance.load(fs)
	if err != nil {
		return nil, err
	}
	issuance.Policy = original.Policy(time.Now())
	return issuance, nil
}

func (i *Issuance) describe() fix.Description {
	text := "Renew the certificate in " + i.Cert
	if i.Names != nil {
		text = "Reissue " + i.Cert + " for " + strings.Join(i.Names, ", ")
	}
	text += ", from the same CA"
	if i.Policy != "" {
		text += " (" + i.Policy + ")"
	}
	return fix.Description{Text: text}
}

func (i *Issuance) validate() error {
	errs := []error{requirePath("CA", i.CA), requirePath("certificate", i.Cert), requirePath("key", i.Key)}
	for _, edit := range i.Edits {
		errs = append(errs, edit.validate())
	}
	return errors.Join(errs...)
}

func (i *Issuance) check(t *Target) error {
	for _, path := range []string{i.Cert, i.Key} {
		resolved, err := t.files().Resolve(path)
		if err != nil {
			return err
		}
		if err := t.files().CanWrite(resolved, &safefile.Content{}); err != nil {
			return err
		}
	}
	return nil
}

func (i *Issuance) narrow(context.Context, *Target) (bool, error) { return true, nil }

func (i *Issuance) apply(ctx context.Context, t *Target) error {
	if i.Edits == nil {
		if err := i.prepareEdits(t); err != nil {
			return err
		}
	}
	for _, edit := range i.Edits {
		if err := edit.apply(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

func (i *Issuance) undo(ctx context.Context, t *Target) error {
	var errs []error
	for _, edit := range slices.Backward(i.Edits) {
		errs = append(errs, edit.undo(ctx, t))
	}
	return errors.Join(errs...)
}

// prepareEdits issues the certificate, and records the edits in the journal before any is made.
func (i *Issuance) prepareEdits(t *Target) error {
	original, err := i.load(t.fs())
	if err != nil {
		return err
	}
	pair, err := original.Reissue(time.Now(), i.Names)
	if err != nil {
		return err
	}
	edits, err := i.editsFor(NewDraft(t.Root), pair)
	if err != nil {
		return err
	}
	i.Edits = edits
	if err := t.Journal.Save(); err != nil {
		i.Edits = nil
		return err
	}
	return nil
}

func (i *Issuance) load(fs rootfs.FS) (*reissue.Original, error) {
	var contents [][]byte
	for _, path := range []string{i.Cert, i.CA, strings.TrimSuffix(i.CA, ".crt") + ".key"} {
		data, file := fs.Read(path)
		if !file.OK() {
			return nil, fmt.Errorf("%s: %s", path, file.Error)
		}
		contents = append(contents, data)
	}
	original, err := reissue.Load(certificateIn(contents[0]), contents[1], contents[2])
	if err != nil {
		return nil, fmt.Errorf("%s cannot be reissued from %s: %w", i.Cert, i.CA, err)
	}
	return original, nil
}

func (i *Issuance) editsFor(draft Draft, pair reissue.Pair) ([]*FileEdit, error) {
	if i.Cert == i.Key {
		if err := draft.Edit(i.Cert, func(data []byte) ([]byte, error) { return withCredentials(data, pair) }); err != nil {
			return nil, err
		}
		return draft.editsOf(i.Cert)
	}
	if err := draft.EditAs(i.Key, "", *safefile.Private(nil), Overwrite(pair.Key)); err != nil {
		return nil, err
	}
	if err := draft.Edit(i.Cert, Overwrite(pair.Cert)); err != nil {
		return nil, err
	}
	return draft.editsOf(i.Key, i.Cert)
}
