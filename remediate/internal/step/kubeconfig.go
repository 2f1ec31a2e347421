package step

import (
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"

	"kdoctor/internal/conf"
	"kdoctor/remediate/internal/reissue"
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
func withCredentials(data []byte, pair reissue.Pair) ([]byte, error) {
	if isPEM(data) {
		return slices.Concat(pair.Cert, pair.Key), nil
	}
	encode := base64.StdEncoding.EncodeToString
	user := KubeconfigEntry(conf.ParseYAML(data), "", "user")
	data, err := conf.SetYAML(data, slices.Concat(user, []string{"client-certificate-data"}), encode(pair.Cert))
	if err != nil {
		return nil, fmt.Errorf("its certificate %w", err)
	}
	return conf.SetYAML(data, slices.Concat(user, []string{"client-key-data"}), encode(pair.Key))
}

// certificateIn returns the PEM of a PEM file, or of the client certificate of a kubeconfig's current context.
func certificateIn(data []byte) []byte {
	if isPEM(data) {
		return data
	}
	doc := conf.ParseYAML(data)
	user := KubeconfigEntry(doc, "", "user")
	encoded := doc.Scalar(slices.Concat(user, []string{"client-certificate-data"})...)
	cert, _ := base64.StdEncoding.DecodeString(encoded) // the caller finds no certificate in it
	return cert
}

// isPEM allows for the description that openssl x509 -text puts before the first block.
func isPEM(data []byte) bool {
	block, _ := pem.Decode(data)
	return block != nil
}
