package step

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"kdoctor/internal/conf"
)

// KubeconfigEntry returns the YAML path of the "cluster" or the "user" that a context names. An
// empty context is the current one.
func KubeconfigEntry(doc conf.YAML, context, kind string) []string {
	context = cmp.Or(context, doc.Scalar("current-context"))
	name := doc.Scalar("contexts", doc.IndexByName("contexts", context), "context", kind)
	list := kind + "s"
	return []string{list, doc.IndexByName(list, name), kind}
}

// withCredentials replaces the pair in a PEM file, or in a kubeconfig's current context.
func withCredentials(data []byte, pair keyPair) ([]byte, error) {
	if strings.HasPrefix(strings.TrimSpace(string(data)), "-----") {
		return slices.Concat(pair.cert, pair.key), nil
	}
	encode := base64.StdEncoding.EncodeToString
	user := KubeconfigEntry(conf.ParseYAML(data), "", "user")
	data, err := conf.SetYAML(data, slices.Concat(user, []string{"client-certificate-data"}), encode(pair.cert))
	if err != nil {
		return nil, fmt.Errorf("its certificate %w", err)
	}
	return conf.SetYAML(data, slices.Concat(user, []string{"client-key-data"}), encode(pair.key))
}

// credentialsIn returns the pair of the only user in a kubeconfig that kubeadm printed.
func credentialsIn(kubeconfig []byte) (keyPair, error) {
	if config, err := clientcmd.Load(kubeconfig); err == nil {
		for _, user := range config.AuthInfos {
			return keyPair{cert: user.ClientCertificateData, key: user.ClientKeyData}, nil
		}
	}
	return keyPair{}, errors.New("kubeadm printed no kubeconfig")
}
