package checks

import (
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/checkid"
	"kdoctor/internal/schedule"
)

// halfWay is the alias of an init that stopped before it started the kubelet.
const halfWay = "before the kubelet"

func initConfig() Check {
	return Check{
		ID: checkid.InitConfig, Title: "kubeadm accepts the configuration file", run: judgeInitConfig,
		Means:  `With --config FILE, kdoctor judges the machine by what that file asks for: addresses, ports, ranges, images and the kubelet's settings.`,
		Proof:  `The file is parsed, and the node's own kubeadm validates it.`,
		ByHand: `kubeadm config validate --config FILE`,
	}
}

func judgeInitConfig(v *view) []finding.Finding {
	config := v.Intent.Config
	switch {
	case config == nil:
		return one(skip("", "No --config was given"))
	case !config.OK():
		return one(fail(config.Path, "The kubeadm configuration %s", state(config.File)).With(problem(config.File)).Advise("Correct it."))
	case config.Verdict.State == facts.Invalid:
		return one(fail(config.Path, "kubeadm refuses the configuration").See(config.Path, "%s", config.Verdict.Error).With(blamed(config.Verdict.Error, config.Settings, "")...).Advise("Correct it.").
			Because(pick(strings.Contains(config.Verdict.Error, "nodeRegistration.name"), finding.Any(checkid.HostHostname), nil)))
	}
	return one(pass(config.Path, "%s %s", config.Path, pick(config.Verdict.OK(), "is valid", "parses; this kubeadm cannot validate it")))
}

func initPhases() Check {
	return Check{
		ID: checkid.InitPhases, Title: "kubeadm init ran to its end", needs: controlPlane, run: judgePhases,
		Means:  `When init times out waiting for the control plane, mending that does not finish it: the configuration, the tokens and the add-ons are still missing.`,
		Proof:  `The files and API objects that each phase leaves.`,
		ByHand: `Run the phases that are left, in order, with kubeadm init phase and the same configuration. There is no need to reset.`,
	}
}

func judgePhases(v *view) []finding.Finding {
	const how = "Run each with the same settings as before: kubeadm init phase NAME --config YOUR-CONFIG"
	if config := v.Node.Kubelet.ConfigFiles; len(config) > 0 && config[0].State == facts.Absent && !v.notCopied(config[0].Path) &&
		!v.Node.Machine.EtcdData.Exists() && !v.Cluster.Access.OK() {
		return one(fail("init", "kubeadm init stopped before it started the kubelet").Concerning(halfWay).With(problem(config[0])).
			See(facts.KubernetesDir, "holds a control plane's files, but etcd has never run").Advise("Run kubeadm init again with --ignore-preflight-errors for the manifests that exist, or go on by phase."))
	}
	if reason, applies := (Check{needs: theAPI}).applies(v); !applies {
		return one(reason)
	}
	recorded := v.Cluster.Settings[facts.KubeadmConfigMap]
	noInfo := v.Cluster.Settings[facts.ClusterInfo].State == facts.Absent
	if recorded.OK() && !noInfo {
		return nil
	} else if !recorded.OK() && recorded.State != facts.Absent && !noInfo {
		return v.unlisted("kubeadm-config", recorded.Outcome)
	}
	f := fail("init", "kubeadm init did not run to its end")
	var left []string
	phase := func(undone bool, name, source, detail string) {
		if undone {
			f, left = f.See(source, "%s", detail), append(left, name)
		}
	}
	lacks := func(name string) bool {
		return v.Cluster.Workloads.OK() && !slices.ContainsFunc(v.Cluster.Workloads.Value, func(w facts.Workload) bool { return w.Name == name })
	}
	phase(!recorded.OK(), "upload-config all", "ConfigMap kube-system/kubeadm-config", "does not exist")
	phase(v.ownNode() != nil && !schedule.IsControlPlane(v.ownNode()), "mark-control-plane", "Node/"+v.Node.Name, "is not marked as a control plane")
	phase(noInfo, "bootstrap-token", "ConfigMap kube-public/cluster-info", "does not exist")
	phase(lacks("coredns"), "addon coredns", "Deployment kube-system/coredns", "does not exist")
	phase(lacks("kube-proxy") && lacks("coredns"), "addon kube-proxy", "DaemonSet kube-system/kube-proxy", "does not exist")
	if len(left) == 1 { // that one was skipped, or deleted later: the cluster works, but cannot grow
		f.Status = finding.Warn
	}
	return one(f.Advise("Left to do: %s. %s", strings.Join(left, ", "), how).Because(finding.Any(checkid.APIEndpoint, checkid.APIKubeVIP)))
}

// overJoin judges what the cluster answered to discovery.
func (v *view) overJoin(judge func(*facts.Join) finding.Finding) []finding.Finding {
	switch join := v.Intent.Join; {
	case join == nil:
		return one(skip("", "No --join was given"))
	case !join.Endpoint.Failed() && !join.Endpoint.OK():
		return one(skip("", "--no-network is set"))
	case !join.Endpoint.OK():
		return one(unknown("", "Needs an answer from the cluster").Because(finding.Any(checkid.JoinEndpoint)))
	default:
		return one(judge(join))
	}
}

func joinEndpoint() Check {
	return Check{
		ID: checkid.JoinEndpoint, Title: "The cluster to join answers", needs: live, run: judgeJoinEndpoint,
		Means:  `kubeadm join hangs for five minutes in discovery if it cannot read cluster-info. Silence or "no route to host" points at a firewall; a refusal at the address or the API server.`,
		Proof:  `The same anonymous request that discovery makes.`,
		ByHand: `curl -k https://HOST:PORT/api/v1/namespaces/kube-public/configmaps/cluster-info`,
	}
}

func judgeJoinEndpoint(v *view) []finding.Finding {
	if join := v.Intent.Join; join != nil && join.Endpoint.Failed() {
		probe := join.Endpoint
		advice := map[facts.Result]string{
			facts.Refused: "Nothing listens there. Check the address, and run `sudo kdoctor check` on the control plane.", facts.NoSuchHost: "Make the name resolve on this machine.",
			facts.Unhealthy: "Discovery needs anonymous access to cluster-info, which kubeadm init's phase bootstrap-token sets up.",
		}[probe.Result]
		return one(fail(probe.Target, "The cluster at %s does not answer discovery", probe.Target).See(probe.Target, "%s", probe.Detail).
			Advise("%s", pick(advice == "", "A firewall is likely in the way. Run `sudo kdoctor check` on the control plane.", advice)).Because(finding.Any(checkid.NetworkRoute)))
	}
	return v.overJoin(func(join *facts.Join) finding.Finding {
		return pass(join.Endpoint.Target, "%s answers", join.Endpoint.Target)
	})
}

func joinAdvertised() Check {
	return Check{
		ID: checkid.JoinAdvertised, Title: "The server that the cluster advertises works from here", needs: live,
		Means:  `After discovery, join dials the server in cluster-info. That may be an address that the user never typed, and that this machine cannot reach.`,
		Proof:  `A TLS connection to it, verified against the CA in cluster-info.`,
		ByHand: `On a control plane: kubectl -n kube-public edit configmap cluster-info.`,
		run: func(v *view) []finding.Finding {
			return v.overJoin(func(join *facts.Join) finding.Finding {
				probe := join.Advertised
				if !probe.Failed() {
					return pass(probe.Target, "The cluster advertises %s", probe.Target)
				}
				return fail(probe.Target, "The cluster sends joining nodes to %s, which does not work from here", probe.Target).See("kube-public/cluster-info", "server: %s (%s)", probe.Target, probe.Detail).
					Advise("Make that address reachable, or correct cluster-info on a control plane.").Because(finding.Any(checkid.HostClock))
			})
		},
	}
}

func joinToken() Check {
	return Check{
		ID: checkid.JoinToken, Title: "The token is valid", needs: live,
		Means:  `Tokens last 24 hours. With an old one, join retries with "could not find a JWS signature".`,
		Proof:  `cluster-info carries a signature for each valid token. It is verified here; the token is never sent.`,
		ByHand: `On a control plane: kubeadm token create --print-join-command.`,
		run: func(v *view) []finding.Finding {
			return v.overJoin(func(join *facts.Join) finding.Finding {
				const advice = "Make a new one on a control plane: kubeadm token create --print-join-command"
				switch id := join.TokenID; {
				case id == "":
					return skip("", "No --token was given")
				case !join.TokenSigned:
					return fail(id, "The token %s has expired, or never existed", id).See("kube-public/cluster-info", "has no signature for it").
						Advise("%s. If it is new, the controller-manager, which signs, is down.", advice)
				case !join.TokenValid:
					return fail(id, "The secret part of token %s is wrong", id).See("kube-public/cluster-info", "its signature was made with another").Advise(advice)
				}
				return pass(join.TokenID, "The token %s is valid", join.TokenID)
			})
		},
	}
}

func joinCA() Check {
	return Check{
		ID: checkid.JoinCA, Title: "The cluster's CA is the one that was pinned", needs: live,
		Means:  `A join command from before the cluster was set up anew pins the old CA.`,
		Proof:  `The hash of the CA in cluster-info against --discovery-token-ca-cert-hash.`,
		ByHand: `Get a fresh command from a control plane. Do not skip the verification.`,
		run: func(v *view) []finding.Finding {
			return v.overJoin(func(join *facts.Join) finding.Finding {
				switch {
				case len(join.WantedHashes) == 0:
					return skip("", "No CA hash was given")
				case slices.ContainsFunc(join.WantedHashes, func(hash string) bool { return strings.EqualFold(hash, join.CAHash) }):
					return pass("ca", "The CA's hash matches")
				}
				return fail("ca", "The cluster's CA is not the one that was pinned").See("kube-public/cluster-info", "has %s", join.CAHash).
					Advise("Get a fresh command on a control plane: kubeadm token create --print-join-command")
			})
		},
	}
}
