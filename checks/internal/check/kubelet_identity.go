package check

import (
	"strings"

	"kdoctor/internal/facts"
)

// CertifiedName returns the node that the kubelet's certificate is for, and that file.
func (v *View) CertifiedName() (name, path string) {
	if k := v.Node.Kubeconfig(facts.KubeletName); k != nil && k.ClientCert != nil {
		if name, ok := strings.CutPrefix(k.ClientCert.Certificate.CommonName, "system:node:"); ok {
			return name, k.ClientCert.Path
		}
	}
	return "", ""
}
