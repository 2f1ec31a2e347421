package controlplane

import (
	"slices"
	"time"

	"kdoctor/checks/internal/check"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding"
	"kdoctor/internal/finding/capability"
)

const subjectRotation = "rotation"

// checkRotation returns the warning about a kubelet that will not have a new client certificate in time, if any.
// One that has expired is left to the finding about all leaves.
func checkRotation(v *check.View) []finding.Finding {
	k := v.Node.Kubeconfig(facts.KubeletName)
	isValid := k != nil && k.ClientCert != nil && k.ClientCert.OK() && timeLeft(v, *k.ClientCert) > 0
	if !isValid || !v.KnowsKubeletConfig() {
		return nil
	}
	pair := *k.ClientCert
	store := v.Node.KubeletClientStore()
	hasStore := slices.ContainsFunc(v.Node.PKI, func(p facts.KeyPair) bool { return p.Path == store && p.OK() })
	rotates := v.KubeletSetting("rotateCertificates")
	f := check.Warn(subjectRotation, "The kubelet's client certificate is not being rotated, and expires in %s",
		check.FormatDuration(timeLeft(v, pair))).
		WithEvidence(expiryEvidence(v, pair))

	switch {
	case !hasStore: // somebody else issues its certificate
		return nil
	case !rotates.IsTrue():
		return check.Single(f.SettingEvidencef(rotates, "rotateCertificates: false").
			Advise("Set rotateCertificates: true, as kubeadm does, and restart the kubelet."))
	case pair.Path == k.Path:
		return embeddedCertificate(v, f, k)
	case pair.Path == store && pair.Certificate.RotationOverdue(v.Taken):
		return check.Single(overdueRotation(v, f))
	}
	return nil
}

// embeddedCertificate explains a kubelet.conf that does not follow the rotation. The kubelet runs on with the rotated
// certificate, but does not start once the embedded one has expired.
func embeddedCertificate(v *check.View, f finding.Finding, k *facts.Kubeconfig) []finding.Finding {
	// kubeadm init has yet to reach that phase.
	if clusterInfo := v.Cluster.Settings[facts.ClusterInfo]; v.Node.Role == facts.RoleControlPlane && !clusterInfo.OK() {
		if clusterInfo.Unread() && v.Cluster.Access.OK() {
			return v.UnknownResource("cluster-info", clusterInfo.Outcome)
		}
		return nil
	}
	store := v.Node.KubeletClientStore()
	f = f.Evidencef(k.Path, "embeds its certificate, so the kubelet will not start once that has expired").
		Evidencef(store, "is the one that the kubelet rotates")
	if v.Node.Role == facts.RoleControlPlane {
		return check.Single(f.Advise("Point kubelet.conf at the rotated one: kdoctor fix init.phases"))
	}
	return check.Single(f.Advise("In %s, replace client-certificate-data and client-key-data with client-certificate "+
		"and client-key, both set to %s. Then restart the kubelet.", k.Path, store))
}

func overdueRotation(v *check.View, f finding.Finding) finding.Finding {
	log := v.Node.Kubelet.Log
	logLine := check.FindLogLine(log, time.Time{}, "certificate request", "signed certificate", "rotate certs")
	f = f.Evidencef("the kubelet", "should have replaced it after 90%% of its lifetime at the latest").
		WithEvidence(check.LogEvidence(log.Source, logLine)...).
		Requires(capability.Clock, capability.Leadership.Of(facts.ControllerManager), capability.NodeStatus)

	requests := v.Cluster.ClientRequests.Value
	if len(requests) == 0 {
		return f.Advise("Restart the kubelet, so that it asks for a new one, and look for its request: kubectl get csr")
	}
	request := requests[len(requests)-1]
	source := "CertificateSigningRequest/" + request.Name
	switch {
	case request.Denied:
		return f.Evidencef(source, "was denied").Advise("Find out who denies it, then restart the kubelet.")
	case request.Approved:
		return f.Evidencef(source, "is approved, but was not signed").
			Advise("The controller-manager signs it, and needs --cluster-signing-cert-file and the CA's key for that.")
	}
	return f.Evidencef(source, "is Pending").
		Advise("The controller-manager approves it if the ClusterRoleBinding kubeadm:node-autoapprove-certificate-rotation "+
			"exists. For this once, approve it as an administrator: kubectl certificate approve %s", request.Name)
}
