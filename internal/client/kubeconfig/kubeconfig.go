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

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"kdoctor/internal/conf"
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

	KeyPair *tls.Certificate
}

// Source says where to read a kubeconfig.
type Source struct {
	Paths    []string // merged as kubectl does: the first to define a name wins
	Context  string
	Mounts   []facts.Mount // of the container that reads it
	ClientCA string        // the file against which the API server checks client certificates
}

// Load reads the chosen context, or else the current one.
func Load(fs rootfs.FS, source Source) Kubeconfig {
	config := loadKubeconfig(fs, source.Paths)
	return selectContext(fs, config, cmp.Or(source.Context, config.CurrentContext), source)
}

// LoadContexts reads every context, the current one first.
func LoadContexts(fs rootfs.FS, source Source) []Kubeconfig {
	config := loadKubeconfig(fs, source.Paths)
	contexts := []Kubeconfig{selectContext(fs, config, config.CurrentContext, source)}
	for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
		if name != config.CurrentContext {
			contexts = append(contexts, selectContext(fs, config, name, source))
		}
	}
	return contexts
}

// loaded is several kubeconfigs, merged.
type loaded struct {
	*clientapi.Config
	files     map[string]facts.File
	first     facts.File // or the one that is broken
	empty     bool
	positions conf.YAML // in the first; parsed once, since it may have hundreds of contexts
}

func loadKubeconfig(fs rootfs.FS, paths []string) loaded {
	merged := loaded{Config: clientapi.NewConfig(), files: map[string]facts.File{}}
	for _, path := range paths {
		data, file := fs.Read(path)
		config, err := Decode(data)
		if err != nil {
			if _, file.Outcome = conf.Decode(path, data, new(map[string]any)); file.OK() {
				file.Outcome = conf.Invalid(err)
			}
			return loaded{Config: merged.Config, first: file}
		}
		if !merged.first.Exists() {
			merged.first, merged.empty, merged.positions = file, strings.TrimSpace(string(data)) == "", conf.ParseYAML(data)
		}
		if _, again := merged.files[path]; again {
			continue
		}
		merged.files[path] = file
		merged.CurrentContext = cmp.Or(merged.CurrentContext, config.CurrentContext)
		for _, cluster := range config.Clusters {
			cluster.LocationOfOrigin = path
		}
		for _, user := range config.AuthInfos {
			user.LocationOfOrigin = path
			if user.Exec != nil && strings.Contains(user.Exec.Command, "/") { // as client-go: never from the working folder
				user.Exec.Command = rootfs.Absolute(filepath.Dir(path), user.Exec.Command)
			}
		}
		addMissing(merged.Clusters, config.Clusters)
		addMissing(merged.AuthInfos, config.AuthInfos)
		addMissing(merged.Contexts, config.Contexts)
	}
	return merged
}

// Decode reads a kubeconfig as client-go does, unless that would cost too much.
func Decode(data []byte) (*clientapi.Config, error) {
	if err := conf.YAMLLimit(data); err != nil {
		return nil, err
	}
	return clientcmd.Load(data)
}

func addMissing[V any](into, from map[string]V) {
	for name, value := range from {
		if _, ok := into[name]; !ok {
			into[name] = value
		}
	}
}

func selectContext(fs rootfs.FS, config loaded, name string, source Source) Kubeconfig {
	file, positions := config.first, config.positions
	k := Kubeconfig{Facts: facts.Kubeconfig{File: file, Contexts: len(config.Contexts)}, Context: name}
	invalid := func(line int, format string, args ...any) Kubeconfig {
		k.Facts.Outcome = facts.Outcome{State: facts.Invalid, Error: redact.Line(fmt.Sprintf(format, args...)), ErrorLine: line}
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
		return invalid(positions.Line("contexts", positions.IndexByName("contexts", name)), "there is no cluster %q", context.Cluster)
	}
	k.Cluster, k.Namespace = *config.Clusters[context.Cluster], context.Namespace
	line := positions.Line("clusters", positions.IndexByName("clusters", context.Cluster), "cluster", "server")
	k.Facts.Server = facts.Setting{Name: "server", Value: redact.Line(k.Cluster.Server), Source: file.Path, Line: line}
	if k.Cluster.Server = WithScheme(k.Cluster.Server); k.Cluster.Server == "" {
		return invalid(line, "server %q is not a URL", k.Facts.Server.Value)
	}
	if user := config.AuthInfos[context.AuthInfo]; user != nil {
		k.User, k.UserFile = *user, config.files[user.LocationOfOrigin]
	}
	readCredentials(fs, &k, source)
	return k
}

// WithScheme returns a server's URL as client-go completes it, or "" if it is none.
func WithScheme(server string) string {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	if parsed, err := url.Parse(server); err != nil || parsed.Hostname() == "" || !strings.HasPrefix(parsed.Scheme, "http") {
		return ""
	}
	return strings.TrimSuffix(server, "/")
}

func readCredentials(fs rootfs.FS, k *Kubeconfig, source Source) {
	read := func(origin string, inline []byte, path string) ([]byte, facts.File) {
		if len(inline) > 0 || path == "" {
			return inline, k.Facts.File
		}
		onHost, _ := facts.HostPath(source.Mounts, rootfs.Absolute(filepath.Dir(origin), path))
		return fs.Read(onHost)
	}
	var caFile, certFile, keyFile facts.File
	k.Cluster.CertificateAuthorityData, caFile = read(k.Cluster.LocationOfOrigin, k.Cluster.CertificateAuthorityData, k.Cluster.CertificateAuthority)
	authorities := ParseCertificates(k.Cluster.CertificateAuthorityData)
	switch {
	case !caFile.OK():
		k.Facts.CA.Outcome = facts.Outcome{State: caFile.State, Error: caFile.Path + ": " + cmp.Or(caFile.Error, "does not exist")}
	case len(authorities) > 0:
		k.Facts.CA = facts.Known(DescribeAll(authorities))
	case len(k.Cluster.CertificateAuthorityData) > 0:
		k.Facts.CA.Outcome = facts.Outcome{State: facts.Invalid, Error: "the certificate authority is not a PEM certificate"}
	}
	user := &k.User
	if user.Token == "" && user.TokenFile != "" {
		token, _ := read(user.LocationOfOrigin, nil, user.TokenFile)
		user.Token = strings.TrimSpace(string(token))
	}
	switch {
	case len(user.ClientCertificateData) > 0 || user.ClientCertificate != "":
		k.Facts.Credentials = facts.ByCertificate
		user.ClientCertificateData, certFile = read(user.LocationOfOrigin, user.ClientCertificateData, user.ClientCertificate)
		user.ClientKeyData, keyFile = read(user.LocationOfOrigin, user.ClientKeyData, user.ClientKey)
		var pair facts.KeyPair
		pair, k.KeyPair = DescribePair(user.ClientCertificateData, certFile, user.ClientKeyData, keyFile)
		AddIssuer(fs, &pair, user.ClientCertificateData, source.ClientCA)
		k.Facts.ClientCert = &pair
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
