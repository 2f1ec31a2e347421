package node

import (
	"slices"
	"strings"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
)

func InitConfig() check.Check {
	return check.Check{
		ID: checkid.InitConfig, Title: "kubeadm accepts the configuration file", Run: judgeInitConfig,
		Description: `With --config FILE, kdoctor judges the machine by what that file asks for: addresses, ports, ranges, images and the kubelet's settings.`,
		Method:      `The file is parsed, and the node's own kubeadm validates it.`,
		ManualFix:   `kubeadm config validate --config FILE`,
	}
}

func judgeInitConfig(v *check.View) []finding.Finding {
	config := v.Intent.Config
	switch {
	case config == nil:
		return check.Single(check.Skip("", "No --config was given"))
	case !config.OK():
		return check.Single(check.Fail(config.Path, "The kubeadm configuration %s", check.DescribeFileError(config.File)).WithEvidence(check.FileEvidence(config.File)).Advise("Correct it."))
	case config.Verdict.State == facts.Invalid:
		return check.Single(check.Fail(config.Path, "kubeadm refuses the configuration").Evidencef(config.Path, "%s", config.Verdict.Error).WithEvidence(check.SettingsMentionedIn(config.Verdict.Error, config.Settings, "")...).Advise("Correct it.").
			Because(check.Pick(strings.Contains(config.Verdict.Error, "nodeRegistration.name"), finding.Any(checkid.HostHostname), nil)))
	}
	return check.Single(check.Pass(config.Path, "%s %s", config.Path, check.Pick(config.Verdict.OK(), "is valid", "parses; this kubeadm cannot validate it")))
}

func InitPhases() check.Check {
	return check.Check{
		ID: checkid.InitPhases, Title: "kubeadm init ran to its end", Needs: check.NeedsControlPlane, Run: judgePhases,
		Description: `When init times out waiting for the control plane, mending that does not finish it: the configuration, the tokens and the add-ons are still missing.`,
		Method:      `The files and API objects that each phase leaves.`,
		ManualFix:   `Run the phases that are left, in order, with kubeadm init phase and the same configuration. There is no need to reset.`,
	}
}

func judgePhases(v *check.View) []finding.Finding {
	const how = "Run each with the same settings as before: kubeadm init phase NAME --config YOUR-CONFIG"
	if config := v.Node.Kubelet.ConfigFiles; len(config) > 0 && config[0].State == facts.Absent && !v.OutsideRoot(config[0].Path) &&
		!v.Node.Machine.EtcdData.Exists() && !v.Cluster.Access.OK() {
		return check.Single(check.Fail("init", "kubeadm init stopped before it started the kubelet").WithAliases(check.HalfWay).WithEvidence(check.FileEvidence(config[0])).
			Evidencef(facts.KubernetesDir, "holds a control plane's files, but etcd has never run").Advise("Run kubeadm init again with --ignore-preflight-errors for the manifests that exist, or go on by phase."))
	}
	if reason, applies := (check.Check{Needs: check.NeedsAPI}).Applies(v); !applies {
		return check.Single(reason)
	}
	recorded := v.Cluster.Settings[facts.KubeadmConfigMap]
	noInfo := v.Cluster.Settings[facts.ClusterInfo].State == facts.Absent
	if recorded.OK() && !noInfo {
		return nil
	} else if !recorded.OK() && recorded.State != facts.Absent && !noInfo {
		return v.UnknownResource("kubeadm-config", recorded.Outcome)
	}
	f := check.Fail("init", "kubeadm init did not run to its end")
	var left []string
	phase := func(undone bool, name, source, detail string) {
		if undone {
			f, left = f.Evidencef(source, "%s", detail), append(left, name)
		}
	}
	lacks := func(name string) bool {
		return v.Cluster.Workloads.OK() && !slices.ContainsFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool { return w.Name == name })
	}
	phase(!recorded.OK(), "upload-config all", "ConfigMap kube-system/kubeadm-config", "does not exist")
	phase(v.OwnNode() != nil && !facts.IsControlPlaneNode(v.OwnNode()), "mark-control-plane", "Node/"+v.Node.Name, "is not marked as a control plane")
	phase(noInfo, "bootstrap-token", "ConfigMap kube-public/cluster-info", "does not exist")
	phase(lacks("coredns"), "addon coredns", "Deployment kube-system/coredns", "does not exist")
	phase(lacks("kube-proxy") && lacks("coredns"), "addon kube-proxy", "DaemonSet kube-system/kube-proxy", "does not exist")
	if len(left) == 1 { // that one was skipped, or deleted later: the cluster works, but cannot grow
		f.Status = finding.Warn
	}
	return check.Single(f.Advise("Left to do: %s. %s", strings.Join(left, ", "), how).Because(finding.Any(checkid.APIEndpoint, checkid.APIKubeVIP)))
}

// overJoin judges what the cluster answered to discovery.
func overJoin(v *check.View, judge func(*facts.Join) finding.Finding) []finding.Finding {
	switch join := v.Intent.Join; {
	case join == nil:
		return check.Single(check.Skip("", "No --join was given"))
	case !join.Endpoint.Failed() && !join.Endpoint.OK():
		return check.Single(check.Skip("", "--no-network is set"))
	case !join.Endpoint.OK():
		return check.Single(check.Unknown("", "Needs an answer from the cluster").Because(finding.Any(checkid.JoinEndpoint)))
	default:
		return check.Single(judge(join))
	}
}

func JoinEndpoint() check.Check {
	return check.Check{
		ID: checkid.JoinEndpoint, Title: "The cluster to join answers", Needs: check.NeedsLive, Run: judgeJoinEndpoint,
		Description: `kubeadm join hangs for five minutes in discovery if it cannot read cluster-info. Silence or "no route to host" points at a firewall; a refusal at the address or the API server.`,
		Method:      `The same anonymous request that discovery makes.`,
		ManualFix:   `curl -k https://HOST:PORT/api/v1/namespaces/kube-public/configmaps/cluster-info`,
	}
}

func judgeJoinEndpoint(v *check.View) []finding.Finding {
	if join := v.Intent.Join; join != nil && join.Endpoint.Failed() {
		probe := join.Endpoint
		advice := map[facts.Result]string{
			facts.Refused: "Nothing listens there. Check the address, and run `sudo kdoctor check` on the control plane.", facts.NoSuchHost: "Make the name resolve on this machine.",
			facts.Unhealthy: "Discovery needs anonymous access to cluster-info, which kubeadm init's phase bootstrap-token sets up.",
		}[probe.Result]
		return check.Single(check.Fail(probe.Target, "The cluster at %s does not answer discovery", probe.Target).Evidencef(probe.Target, "%s", probe.Detail).
			Advise("%s", check.Pick(advice == "", "A firewall is likely in the way. Run `sudo kdoctor check` on the control plane.", advice)).Because(finding.Any(checkid.NetworkRoute)))
	}
	return overJoin(v, func(join *facts.Join) finding.Finding {
		return check.Pass(join.Endpoint.Target, "%s answers", join.Endpoint.Target)
	})
}

func JoinAdvertised() check.Check {
	return check.Check{
		ID: checkid.JoinAdvertised, Title: "The server that the cluster advertises works from here", Needs: check.NeedsLive,
		Description: `After discovery, join dials the server in cluster-info. That may be an address that the user never typed, and that this machine cannot reach.`,
		Method:      `A TLS connection to it, verified against the CA in cluster-info.`,
		ManualFix:   `On a control plane: kubectl -n kube-public edit configmap cluster-info.`,
		Run: func(v *check.View) []finding.Finding {
			return overJoin(v, func(join *facts.Join) finding.Finding {
				probe := join.Advertised
				if !probe.Failed() {
					return check.Pass(probe.Target, "The cluster advertises %s", probe.Target)
				}
				return check.Fail(probe.Target, "The cluster sends joining nodes to %s, which does not work from here", probe.Target).Evidencef("kube-public/cluster-info", "server: %s (%s)", probe.Target, probe.Detail).
					Advise("Make that address reachable, or correct cluster-info on a control plane.").Because(finding.Any(checkid.HostClock))
			})
		},
	}
}

func JoinToken() check.Check {
	return check.Check{
		ID: checkid.JoinToken, Title: "The token is valid", Needs: check.NeedsLive,
		Description: `Tokens last 24 hours. With an old one, join retries with "could not find a JWS signature".`,
		Method:      `cluster-info carries a signature for each valid token. It is verified here; the token is never sent.`,
		ManualFix:   `On a control plane: kubeadm token create --print-join-command.`,
		Run: func(v *check.View) []finding.Finding {
			return overJoin(v, func(join *facts.Join) finding.Finding {
				const advice = "Make a new one on a control plane: kubeadm token create --print-join-command"
				switch id := join.TokenID; {
				case id == "":
					return check.Skip("", "No --token was given")
				case !join.TokenSigned:
					return check.Fail(id, "The token %s has expired, or never existed", id).Evidencef("kube-public/cluster-info", "has no signature for it").
						Advise("%s. If it is new, the controller-manager, which signs, is down.", advice)
				case !join.TokenValid:
					return check.Fail(id, "The secret part of token %s is wrong", id).Evidencef("kube-public/cluster-info", "its signature was made with another").Advise(advice)
				}
				return check.Pass(join.TokenID, "The token %s is valid", join.TokenID)
			})
		},
	}
}

func JoinCA() check.Check {
	return check.Check{
		ID: checkid.JoinCA, Title: "The cluster's CA is the one that was pinned", Needs: check.NeedsLive,
		Description: `A join command from before the cluster was set up anew pins the old CA.`,
		Method:      `The hash of the CA in cluster-info against --discovery-token-ca-cert-hash.`,
		ManualFix:   `Get a fresh command from a control plane. Do not skip the verification.`,
		Run: func(v *check.View) []finding.Finding {
			return overJoin(v, func(join *facts.Join) finding.Finding {
				switch {
				case len(join.WantedHashes) == 0:
					return check.Skip("", "No CA hash was given")
				case slices.ContainsFunc(join.WantedHashes, func(hash string) bool { return strings.EqualFold(hash, join.CAHash) }):
					return check.Pass("ca", "The CA's hash matches")
				}
				return check.Fail("ca", "The cluster's CA is not the one that was pinned").Evidencef("kube-public/cluster-info", "has %s", join.CAHash).
					Advise("Get a fresh command on a control plane: kubeadm token create --print-join-command")
			})
		},
	}
}
