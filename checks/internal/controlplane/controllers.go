package controlplane

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/checks/internal/input"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

const manifestControllersID checkid.ID = "manifest.controllers"

// controller is one that a kubeadm cluster relies on. --controllers takes either of its names.
type controller struct {
	name, longName string
	without        string // what happens without it
	offByDefault   bool   // "*" does not include it
}

func neededControllers() []controller {
	return []controller{
		{"bootstrapsigner", "bootstrap-signer-controller", `kubeadm join with a token waits for "a JWS signature" in vain`, true},
		{"csrapproving", "certificatesigningrequest-approving-controller", "no kubelet's certificate is approved", false},
		{"csrsigning", "certificatesigningrequest-signing-controller", "no kubelet gets a certificate", false},
		{"daemonset", "daemonset-controller", "kube-proxy and the CNI plugin get no pods", false},
		{"deployment", "deployment-controller", "Deployments, such as CoreDNS, get no pods", false},
		{"replicaset", "replicaset-controller", "Deployments, such as CoreDNS, get no pods", false},
		{"endpointslice", "endpointslice-controller", "Services do not follow their pods", false},
		{"serviceaccount", "serviceaccount-controller", "no pod can be created in a new namespace", false},
		{"root-ca-cert-publisher", "root-ca-certificate-publisher-controller", "pods in a new namespace cannot start", false},
		{"nodelifecycle", "node-lifecycle-controller", "a new node keeps the taint not-ready", false},
	}
}

// isEnabledBy follows the controller-manager: the first mention counts, and then "*".
func (c controller) isEnabledBy(list []string) bool {
	for _, entry := range list {
		switch entry {
		case c.name, c.longName:
			return true
		case "-" + c.name, "-" + c.longName:
			return false
		}
	}
	return slices.Contains(list, "*") && !c.offByDefault
}

// ManifestControllers finds a controller-manager that leaves out a controller which kubeadm relies on.
func ManifestControllers() check.Check {
	return check.Check{
		ID:    manifestControllersID,
		Title: "The controller-manager runs the controllers that kubeadm relies on",
		Needs: check.NeedsControlPlane,
		Reads: input.Files,
		Run:   checkControllers,
		Description: `A --controllers in extraArgs replaces kubeadm's own, "*,bootstrapsigner,tokencleaner". "*" does not
			include those two, and kubeadm join then says "could not find a JWS signature in the cluster-info ConfigMap".
			It is a warning, since another program may do a controller's work.`,
		Method:    `--controllers in the controller-manager's manifest.`,
		ManualFix: `Set --controllers=*,bootstrapsigner,tokencleaner, and add your own changes after that.`,
	}
}

func checkControllers(v *check.View) []finding.Finding {
	manifest := v.Node.Manifest(facts.ControllerManager)
	if manifest == nil {
		f := check.Skip("", "The controller-manager's manifest is missing or could not be loaded")
		return check.OrDefault(v.UnknownIfPKIDenied(), f)
	}
	// The flag may be repeated, and then adds up.
	var list []string
	flag := facts.Setting{Source: manifest.Path}
	for _, setting := range manifest.Flags {
		if setting.Name == "controllers" {
			flag = setting
			list = append(list, check.SplitList(setting.Value)...)
		}
	}
	if len(list) == 0 {
		list = []string{"*"}
	}
	missing := check.Filter(neededControllers(), func(c controller) bool { return !c.isEnabledBy(list) })
	written := "--controllers=" + strings.Join(list, ",")
	if len(missing) == 0 {
		return check.Single(check.Pass(manifest.Path, "The controller-manager runs with %s", written))
	}
	f := check.Warn(manifest.Path, "The controller-manager does not run %s, so %s", missing[0].name, missing[0].without).
		SettingEvidencef(flag, "%s", written)
	for _, other := range missing[1:] {
		f = f.Evidencef(other.name, "is off too, so %s", other.without)
	}
	return check.Single(f.Advise("Unless that is meant, start the list with: *,bootstrapsigner,tokencleaner"))
}
