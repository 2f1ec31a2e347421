// Package kubeconfig reads kubeconfigs as their clients do, with the line behind each problem, and tries them.
package kubeconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/rootfs"
)

// Kubeconfig is one context of a kubeconfig. Only its Facts are free of secrets.
type Kubeconfig struct {
	Facts     facts.Kubeconfig
	Context   string
	Namespace string
	Cluster   clientapi.Cluster  // with the files that it names read in
	User      clientapi.AuthInfo // likewise
	UserFile  facts.File         // that defines User, as it was when it was read
	KeyPair   *tls.Certificate   // nil without a client certificate that fits its key

	anonymous bool
}

// Source says where to read a kubeconfig.
type Source struct {
	Paths    []string // merged as kubectl does
	Context  string
	Mounts   []facts.Mount // of the container that reads it
	ClientCA string        // the file against which the API server checks client certificates
}

// Load reads the chosen context, or else the current one.
func Load(fs rootfs.FS, source Source) Kubeconfig {
	config := merge(fs, source.Paths)
	return selectContext(fs, config, cmp.Or(source.Context, config.CurrentContext), source)
}

// LoadContexts reads every context, the current one first.
func LoadContexts(fs rootfs.FS, source Source) []Kubeconfig {
	config := merge(fs, source.Paths)
	contexts := []Kubeconfig{selectContext(fs, config, config.CurrentContext, source)}
	for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
		if name != config.CurrentContext {
			contexts = append(contexts, selectContext(fs, config, name, source))
		}
	}
	return contexts
}

func selectContext(fs rootfs.FS, config merged, name string, source Source) Kubeconfig {
	file, positions := config.first, config.positions
	k := Kubeconfig{Facts: facts.Kubeconfig{File: file, Contexts: len(config.Contexts)}, Context: name}
	invalid := func(line int, format string, args ...any) Kubeconfig {
		problem := redact.Line(fmt.Sprintf(format, args...))
		k.Facts.Outcome = facts.Outcome{State: facts.Invalid, Error: problem, ErrorLine: line}
		return k
	}
	context := config.Contexts[name]
	switch {
	case !file.OK():
		return k
	case config.empty:
		return invalid(0, "the file is empty")
	case name == "":
		return invalid(0, "current-context is not set")
	case context == nil:
		return invalid(positions.Line("current-context"), "there is no context %q", name)
	case config.Clusters[context.Cluster] == nil:
		line := positions.Line("contexts", positions.IndexByName("contexts", name))
		return invalid(line, "there is no cluster %q", context.Cluster)
	}

	k.Namespace = context.Namespace
	k.Cluster = *config.Clusters[context.Cluster]
	line := positions.Line("clusters", positions.IndexByName("clusters", context.Cluster), "cluster", "server")
	k.Facts.Server = facts.Setting{Name: "server", Value: redact.Line(k.Cluster.Server), Source: file.Path, Line: line}
	k.Cluster.Server = WithScheme(k.Cluster.Server)
	if k.Cluster.Server == "" {
		return invalid(line, "server %q is not a URL", k.Facts.Server.Value)
	}
	if user := config.AuthInfos[context.AuthInfo]; user != nil {
		k.User = *user
		k.UserFile = config.files[user.LocationOfOrigin]
	}
	data := dataReader{fs: fs, mounts: source.Mounts, kubeconfig: file}
	k.readCA(data)
	k.readCredentials(data, source.ClientCA)
	return k
}

// WithScheme returns a server's URL as client-go completes it, or "" if it is none.
func WithScheme(server string) string {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	parsed, err := url.Parse(server)
	if err != nil || parsed.Hostname() == "" || !strings.HasPrefix(parsed.Scheme, "http") {
		return ""
	}
	return strings.TrimSuffix(server, "/")
}

// dataReader reads the values that a kubeconfig may hold inline or name by a path.
type dataReader struct {
	fs         rootfs.FS
	mounts     []facts.Mount
	kubeconfig facts.File
}

// read also returns the file that the value is in. A relative path starts at origin's directory.
func (d dataReader) read(origin string, inline []byte, path string) ([]byte, facts.File) {
	if len(inline) > 0 || path == "" {
		return inline, d.kubeconfig
	}
	onHost, _ := facts.HostPath(d.mounts, rootfs.Absolute(filepath.Dir(origin), path))
	return d.fs.Read(onHost)
}

func (k *Kubeconfig) readCA(data dataReader) {
	cluster := &k.Cluster
	pem, file := data.read(cluster.LocationOfOrigin, cluster.CertificateAuthorityData, cluster.CertificateAuthority)
	cluster.CertificateAuthorityData = pem
	authorities := ParseCertificates(pem)
	switch {
	case !file.OK():
		problem := file.Path + ": " + cmp.Or(file.Error, "does not exist")
		k.Facts.CA.Outcome = facts.Outcome{State: file.State, Error: problem}
	case len(authorities) > 0:
		k.Facts.CA = facts.Known(DescribeAll(authorities))
	case len(pem) > 0:
		k.Facts.CA.Outcome = facts.Outcome{State: facts.Invalid, Error: "the certificate authority is not a PEM certificate"}
	}
}

func (k *Kubeconfig) readCredentials(data dataReader, clientCA string) {
	user := &k.User
	if user.Token == "" && user.TokenFile != "" {
		token, _ := data.read(user.LocationOfOrigin, nil, user.TokenFile)
		user.Token = strings.TrimSpace(string(token))
	}
	switch {
	case len(user.ClientCertificateData) > 0 || user.ClientCertificate != "":
		k.Facts.Credentials = facts.ByCertificate
		cert, certFile := data.read(user.LocationOfOrigin, user.ClientCertificateData, user.ClientCertificate)
		key, keyFile := data.read(user.LocationOfOrigin, user.ClientKeyData, user.ClientKey)
		user.ClientCertificateData = cert
		user.ClientKeyData = key
		pair, usable := DescribePair(cert, certFile, key, keyFile)
		AddIssuer(data.fs, &pair, cert, clientCA)
		k.Facts.ClientCert = &pair
		k.KeyPair = usable
	case user.Token != "":
		k.Facts.Credentials = facts.ByToken
	case user.Exec != nil || user.AuthProvider != nil:
		k.Facts.Credentials = facts.ByPlugin
	}
}

// Trusts reports whether the context's CA is one of the given ones.
func (k Kubeconfig) Trusts(authorities []facts.Certificate) bool {
	return facts.ShareKey(k.Facts.CA.Value, authorities)
}

// Anonymous returns a kubeconfig with the same CA and nothing else. Being refused is no failure of it.
func (k Kubeconfig) Anonymous() Kubeconfig {
	return Kubeconfig{
		Facts:     facts.Kubeconfig{CA: k.Facts.CA},
		Cluster:   clientapi.Cluster{CertificateAuthorityData: k.Cluster.CertificateAuthorityData},
		anonymous: true,
	}
}

// TLSConfig returns what client-go would connect with.
func (k Kubeconfig) TLSConfig() *tls.Config {
	config := &tls.Config{ServerName: k.Cluster.TLSServerName, InsecureSkipVerify: k.Cluster.InsecureSkipTLSVerify}
	if len(k.Cluster.CertificateAuthorityData) > 0 {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(k.Cluster.CertificateAuthorityData)
	}
	if k.KeyPair != nil {
		// client-go presents its certificate whichever issuers the server asks for.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return k.KeyPair, nil }
	}
	return config
}
