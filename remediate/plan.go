package remediate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/safefile"
)

// Plan is what one round of a fix will do.
type Plan struct {
	Fixes  []Fix
	Notes  []string
	Access facts.Access // the cluster that it acts on
	Back   bool         // it is that of an undo
	steps  []*step
}

// Fix is one remedy in a plan, and what became of it.
type Fix struct {
	ID      checkid.ID `json:"id"`
	Subject string     `json:"subject"`
	Title   string     `json:"title"`
	Result  Result     `json:"result"`
	Detail  string     `json:"detail,omitempty"`
}

// Result is what became of a Fix.
type Result string

// The results.
const (
	Planned   Result = "planned"
	Unchanged Result = "unchanged"
	Refused   Result = "refused"
	Verified  Result = "verified"
	Failed    Result = "failed"
)

// Steps describes the plan's steps in order.
func (p *Plan) Steps() []Description {
	descriptions := []Description{}
	for _, s := range p.steps {
		description := s.change().describe()
		if p.Back {
			description = reversed(s)
		}
		description.Text = redact.Printable(redact.Secrets(description.Text))
		descriptions = append(descriptions, description)
	}
	return descriptions
}

// planner turns remedies into steps. It reads the files anew, since facts hold no secrets.
type planner struct {
	*machine
	Plan
	request  Request
	snapshot *facts.Snapshot
	node     *facts.Node
	files    map[string]fileEdit // by path; several fixes may edit one file
}

func makePlan(ctx context.Context, m *machine, request Request, snapshot *facts.Snapshot, chosen []finding.Finding) *Plan {
	p := &planner{machine: m, request: request, snapshot: snapshot, node: &snapshot.Node, files: map[string]fileEdit{}}
	for _, f := range chosen {
		// A remedy goes into the plan whole, or not at all.
		files, steps, notes := maps.Clone(p.files), slices.Clone(p.steps), slices.Clone(p.Notes)
		fix := Fix{ID: f.ID, Subject: f.Subject, Title: redact.Printable(f.Remedy.Title), Result: Planned}
		p.note("%s", f.Remedy.Note)
		if err := p.planRemedy(ctx, f.Remedy); err != nil {
			p.files, p.steps, p.Notes = files, steps, notes
			fix.Result, fix.Detail = Refused, redact.Printable(redact.Secrets(err.Error()))
		} else if !f.IsProblem() && len(p.steps) == len(steps) && reflect.DeepEqual(files, p.files) {
			fix.Result = Unchanged
		}
		p.Fixes = append(p.Fixes, fix)
	}
	var edits []*step
	for _, path := range slices.Sorted(maps.Keys(p.files)) {
		if edit := p.files[path]; !safefile.Same(edit.Before, edit.After) {
			edits = append(edits, newStep(editing, &edit))
		}
	}
	// Manifests come last, since the kubelet acts on them at once.
	p.steps = slices.Concat(slices.DeleteFunc(slices.Clone(edits), isManifestEdit), p.steps, slices.DeleteFunc(edits, func(s *step) bool { return !isManifestEdit(s) }))
	p.steps = slices.DeleteFunc(p.steps, func(s *step) bool {
		return s.RestartPod != nil && slices.ContainsFunc(slices.Collect(maps.Values(p.files)), func(e fileEdit) bool { return e.Pod == s.RestartPod.Component && !safefile.Same(e.Before, e.After) })
	})
	slices.SortStableFunc(p.steps, func(a, b *step) int { return int(a.Phase - b.Phase) })
	return &p.Plan
}

func isManifestEdit(s *step) bool { return s.File.Pod != "" }

func (p *planner) planRemedy(ctx context.Context, fix *remedy.Remedy) error {
	if fix.FlagRequired && !p.request.gives(fix.Flag) {
		return fmt.Errorf("it needs a value: kdoctor fix %s", fix.Flag)
	}
	for _, action := range fix.Actions {
		handled, err := p.planClusterAction(ctx, action)
		if !handled && !p.snapshot.Privileged {
			err = errors.New("it changes the machine: run kdoctor with sudo")
		} else if !handled {
			err = p.planNodeAction(ctx, action)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) planClusterAction(ctx context.Context, action remedy.Action) (handled bool, err error) {
	switch a := action.(type) {
	case remedy.ClearRoleTaints:
		return true, p.clearRoleTaints(ctx)
	case remedy.RemoveTaint, remedy.Uncordon, remedy.RemoveLabel:
		return true, p.editNodes(ctx, a)
	case remedy.RestoreGrants:
		return true, p.restoreGrants(ctx, a.Component)
	case remedy.BindClusterAdmins:
		return true, p.bind(ctx, "kubeadm:cluster-admins", "cluster-admin", "Group", "kubeadm:cluster-admins")
	case remedy.RecreatePods:
		p.recreatePods(a.App)
		return true, nil
	}
	return false, nil
}

func (p *planner) planNodeAction(ctx context.Context, action remedy.Action) error {
	switch a := action.(type) {
	case remedy.SetSysctl:
		return p.setSysctl(a.Key, a.Value)
	case remedy.LoadModule:
		return p.loadModule(a.Name)
	case remedy.DisableSwap:
		return p.disableSwap()
	case remedy.AddLocalhost:
		return p.addLocalhost()
	case remedy.SetNameserver:
		return p.setNameserver(ctx)
	case remedy.Allow:
		return p.allow(a)
	case remedy.EnableUnit:
		return p.enableUnit(a.Unit)
	case remedy.RestartUnit:
		return p.restartUnit(a.Name)
	case remedy.MoveAside:
		return p.moveAside(a.Path)
	case remedy.SetContainerd:
		return p.setContainerd(a.Setting, a.Value)
	case remedy.EnableCRI:
		return p.enableCRI()
	case remedy.ExtendNoProxy:
		return p.extendNoProxy(a.Entries)
	case remedy.SetKubelet:
		return p.setKubelet(a)
	case remedy.RemoveKubeletFlag:
		return p.removeKubeletFlag(a.Flag)
	case remedy.RestartPod:
		return p.restartPod(a.Component)
	case remedy.RemovePodFlag:
		return p.removePodFlag(a.Component, a.Flag)
	case remedy.AddMount:
		return p.addMount(a.Component, a.Path)
	case remedy.SetServer:
		return p.setServer(ctx, a)
	case remedy.GiveKubeconfig:
		return p.giveKubeconfig()
	case remedy.Renew:
		return p.renew(a.Path)
	case remedy.AddSANs:
		return p.addSANs(a.Names)
	case remedy.MoveAddress:
		return p.moveAddress()
	}
	return fmt.Errorf("kdoctor has no step for %T", action)
}

// add takes a step only once, however many fixes need it.
func (p *planner) add(when phase, c change) {
	if !slices.ContainsFunc(p.steps, func(s *step) bool { return reflect.DeepEqual(s.change(), c) }) {
		p.steps = append(p.steps, newStep(when, c))
	}
}

func (p *planner) note(format string, args ...any) {
	if text := redact.Printable(fmt.Sprintf(format, args...)); text != "" && !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

// opened returns the pending edit of a path whose folders are resolved, or starts one.
func (p *planner) opened(path string) (fileEdit, error) {
	if edit, ok := p.files[path]; ok {
		return edit, nil
	}
	before, err := safefile.Read(path)
	return fileEdit{Path: path, Before: before, After: before, NewDirs: missingDirs(path)}, err
}

// edit passes a file's bytes through a change. A symlink stays, and its target is edited.
func (p *planner) edit(path string, apply func([]byte) ([]byte, error)) error {
	return p.editAs(path, "", safefile.Content{Mode: 0o644, UID: os.Geteuid(), GID: os.Getegid()}, apply)
}

// editAs takes the static pod that the file defines, and the owner and mode for a new file.
func (p *planner) editAs(path, pod string, content safefile.Content, apply func([]byte) ([]byte, error)) error {
	resolved, err := safefile.Resolve(path)
	if err != nil {
		return err
	}
	edit, err := p.opened(resolved)
	if err != nil {
		return err
	} else if edit.After != nil {
		content = *edit.After
	}
	if content.Data, err = apply(bytes.Clone(content.Data)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	edit.After, edit.Pod = &content, pod
	p.files[resolved] = edit
	return nil
}

// replace puts something else at a path, or nothing. It acts on a symlink itself.
func (p *planner) replace(path, pod string, content *safefile.Content) error {
	dir, err := safefile.Resolve(filepath.Dir(path))
	if err != nil {
		return err
	}
	edit, err := p.opened(filepath.Join(dir, filepath.Base(path)))
	edit.After, edit.Pod = content, pod
	p.files[edit.Path] = edit
	return err
}
