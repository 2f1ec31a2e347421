package plan

import (
	"fmt"
	"path/filepath"
	"slices"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/sys/rootfs"
)

// moveAside moves any file into the journal.
func (p *planner) moveAside(a remedy.MoveAside) error {
	if link := p.linkTo(a.Path); link != "" {
		return fmt.Errorf("%s is a symlink to %s, and would be left dangling", link, a.Path)
	}
	removed := p.manifestAt(a.Path)
	if removed == nil {
		return p.files.Replace(a.Path, "", nil)
	}
	// The kubelet deletes the pod when any of its files goes, and creates it again at its next scan.
	if err := p.files.Replace(a.Path, removed.Component, nil); err != nil {
		return err
	}
	successor := p.manifestAt(a.Successor)
	if successor == nil || removed.Shadowed || removed.Digest == successor.Digest {
		return nil
	}
	return p.uncover(*removed, *successor)
}

func (p *planner) manifestAt(path string) *facts.Manifest {
	i := slices.IndexFunc(p.node.Manifests, func(m facts.Manifest) bool { return m.Path == path })
	if i < 0 {
		return nil
	}
	return &p.node.Manifests[i]
}

// linkTo returns a symlink beside a file that leads to it, or "".
func (p *planner) linkTo(path string) string {
	siblings, _ := p.FS.List(filepath.Dir(path))
	for _, sibling := range siblings {
		link := p.FS.Stat(sibling).Link
		if link != "" && filepath.Clean(rootfs.Absolute(filepath.Dir(path), link)) == path {
			return sibling
		}
	}
	return ""
}

// uncover shows what changes when a static pod goes from one manifest to another.
func (p *planner) uncover(running, next facts.Manifest) error {
	from := facts.EtcdDataDir(&facts.Node{Manifests: []facts.Manifest{running}})
	next.Shadowed = false
	to := facts.EtcdDataDir(&facts.Node{Manifests: []facts.Manifest{next}})
	if from != to && !p.isForced(p.current()) {
		return fmt.Errorf("etcd serves the data in %s, and %s would move it to %s. "+
			"If that is an abandoned restore, copy %s over it first. If it is wanted, run: %s --force",
			from, next.Path, to, filepath.Base(running.Path), p.commandFor(p.current()))
	}
	p.note("The kubelet then starts %s from %s. The diff shows how that differs from what runs now.", running.Component, next.Path)
	before, _ := p.FS.Read(running.Path)
	after, file := p.FS.Read(next.Path)
	if !file.OK() {
		return fmt.Errorf("%s: %s", next.Path, file.Error)
	}
	return p.files.Uncover(running.Path, before, after)
}
