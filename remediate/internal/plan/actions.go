package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding/remedy"
)

func (p *planner) planRemedy(ctx context.Context, r *remedy.Remedy) error {
	if r.FlagRequired && !p.Request.HasFlag(r.Flag) {
		return fmt.Errorf("it needs a value: kdoctor fix %s", r.Flag)
	}
	for _, action := range r.Actions {
		if err := p.planAction(ctx, action); err != nil {
			return err
		}
	}
	return nil
}

// planAction handles the actions on the cluster, which need credentials but not root.
func (p *planner) planAction(ctx context.Context, action remedy.Action) error {
	switch a := action.(type) {
	case remedy.ClearRoleTaints:
		return p.clearRoleTaints(ctx)
	case remedy.RemoveTaint:
		return p.removeTaint(ctx, a)
	case remedy.Uncordon:
		return p.uncordon(ctx, a.Node)
	case remedy.RemoveLabel:
		return p.removeLabel(ctx, a)
	case remedy.RestoreGrants:
		return p.restoreGrants(ctx, a.Component)
	case remedy.BindClusterAdmins:
		return p.bindClusterAdmins(ctx)
	case remedy.RecreatePods:
		p.recreatePods(a.App)
		return nil
	}
	if !p.Snapshot.Privileged {
		return errors.New("it changes the machine: run kdoctor with sudo")
	}
	// A planner reads more of the snapshot than its check does.
	if err := CheckRead(p.Snapshot); err != nil {
		return err
	}
	return p.planNodeAction(ctx, action)
}

// CheckRead returns an error if a collector was lost that a change of the node may rest on. The others wait for
// peers, which may be silent because of the very fault that is to be fixed.
func CheckRead(snapshot *facts.Snapshot) error {
	elsewhere := []facts.Collector{facts.FromAPI, facts.FromServices, facts.FromRegistries, facts.FromJoin, facts.FromPeers}
	var lost []string
	for _, collector := range snapshot.LostCollectors() {
		if !slices.Contains(elsewhere, collector) {
			lost = append(lost, string(collector))
		}
	}
	if len(lost) == 0 {
		return nil
	}
	return fmt.Errorf("the node was not read completely (%s); try again with a longer --timeout", strings.Join(lost, ", "))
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
		p.allow(a)
		return nil
	case remedy.EnableUnit:
		p.enableUnit(a.Unit)
		return nil
	case remedy.RestartUnit:
		p.means(a.Loads)
		return p.restartUnit(a.Name)
	case remedy.MoveAside:
		return p.moveAside(a)
	case remedy.AddSymlink:
		return p.addSymlink(a)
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
	case remedy.RestartKubeProxy:
		return p.restartKubeProxy(a)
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
	case remedy.RenewAll:
		return p.renewAll()
	case remedy.AddSANs:
		return p.addSANs(a.Names)
	case remedy.MoveAddress:
		return p.moveAddress()
	}
	return p.planRebuild(ctx, action)
}

func (p *planner) planRebuild(ctx context.Context, action remedy.Action) error {
	switch a := action.(type) {
	case remedy.RebuildManifest:
		return p.rebuildManifest(ctx, a.Component)
	case remedy.RebuildKubeconfig:
		return p.rebuildKubeconfig(ctx, a)
	case remedy.RebuildPKI:
		return p.rebuildPKI(ctx, a.Path)
	case remedy.RebuildKubeletFiles:
		return p.rebuildKubeletFiles(ctx)
	case remedy.RunPhases:
		return p.runPhases(ctx, a)
	}
	return fmt.Errorf("kdoctor has no step for %T", action)
}
