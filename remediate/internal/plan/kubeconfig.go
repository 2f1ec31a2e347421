package plan

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/sys/safefile"
	"kdoctor/remediate/internal/step"
)

// masterFlag is the flag of a control plane component that overrides its kubeconfig's server.
const masterFlag = "master"

// setServer points a client at a server, once that has accepted the client's CA and credentials.
func (p *planner) setServer(ctx context.Context, a remedy.SetServer) error {
	client := a.Consumer
	server := cmp.Or(p.Request.Server, a.Server)
	all := kubeconfig.OfNode(p.FS, p.node)
	i := slices.IndexFunc(all, func(k kubeconfig.Kubeconfig) bool { return k.Facts.Client == client && k.Facts.OK() })
	if i < 0 {
		return fmt.Errorf("%s has no kubeconfig that can be read", client)
	}
	k := all[i]

	ctx, cancel := context.WithTimeout(ctx, p.ProbeTimeout)
	defer cancel()
	if answer := kubeconfig.Verify(ctx, p.Dialer, k, server); !answer.OK() {
		return fmt.Errorf("%s does not work with the CA and credentials in %s: %s", server, k.Facts.Path, answer.Detail)
	}
	if k.Cluster.Server == server {
		return nil
	}
	if p.Request.Server == "" && replacesName(k.Cluster.Server, server) {
		return fmt.Errorf("%s names the server %s, and an address would not follow that name. Make the name lead to "+
			"the API server, or run: sudo kdoctor fix --server %s", k.Facts.Path, k.Cluster.Server, server)
	}
	if k.Facts.Server.Name == masterFlag {
		p.note("--master overrides the kubeconfig. Remove it from extraArgs in the kubeadm-config ConfigMap too, " +
			"if it is there.")
		if err := p.removePodFlag(client, masterFlag); err != nil {
			return err
		}
		// Without the flag the file's own server counts, and that may be all it takes.
		inFile := kubeconfig.Load(p.FS, kubeconfig.Source{Paths: []string{k.Facts.Path}}).Cluster.Server
		if p.Request.Server == "" && kubeconfig.Verify(ctx, p.Dialer, k, inFile).OK() {
			return nil
		}
	}
	return p.pointAt(k.Facts.Path, client, server)
}

// replacesName reports whether a change of server gives up a host name, which may stand for a load balancer.
func replacesName(from, to string) bool {
	hostOf := func(server string) (host string, isAddress bool) {
		parsed, err := url.Parse(kubeconfig.WithScheme(server))
		if err != nil {
			return "", false
		}
		return parsed.Hostname(), net.ParseIP(parsed.Hostname()) != nil
	}
	name, wasAddress := hostOf(from)
	_, isAddress := hostOf(to)
	return isAddress && !wasAddress && name != "" && name != "localhost"
}

// pointAt sets the server of a kubeconfig's current context, and restarts the file's client.
func (p *planner) pointAt(path, client, server string) error {
	err := p.files.Edit(path, func(data []byte) ([]byte, error) {
		cluster := step.KubeconfigEntry(conf.ParseYAML(data), "", "cluster")
		return conf.SetYAML(data, child(cluster, "server"), server)
	})
	if err != nil {
		return err
	}
	return p.restartClient(client)
}

// editLoginKubeconfig edits ~/.kube/config of whoever ran sudo. A new file belongs to that user.
func (p *planner) editLoginKubeconfig(transform step.Transform) error {
	login := kubeconfig.Login()
	k := p.node.Kubeconfig(facts.LoginUser)
	if login == nil || k == nil {
		return errors.New("the login user is not known")
	}
	uid, _ := strconv.Atoi(login.Uid)
	gid, _ := strconv.Atoi(login.Gid)
	exists := k.Mode != 0
	if exists && k.UID != uid && k.UID != 0 {
		return fmt.Errorf("%s belongs to a third user", k.Path)
	}
	return p.files.EditAs(k.Path, "", safefile.Content{Mode: 0o600, UID: uid, GID: gid}, transform)
}

func (p *planner) giveKubeconfig() error {
	admin := kubeconfig.Load(p.FS, kubeconfig.Source{Paths: []string{facts.KubernetesDir + "/admin.conf"}})
	original, file := p.FS.Read(admin.Facts.Path)
	if !admin.Facts.OK() || !file.OK() {
		return fmt.Errorf("%s cannot be read", admin.Facts.Path)
	}
	// An edit keeps the file's mode, which would hand the administrator's key to everyone.
	if own := p.node.Kubeconfig(facts.LoginUser); own != nil && own.Mode.Perm()&0o044 != 0 {
		return fmt.Errorf("%s can be read by other users; run chmod 600 on it first", own.Path)
	}
	return p.editLoginKubeconfig(func(data []byte) ([]byte, error) {
		if strings.TrimSpace(string(data)) == "" {
			return original, nil
		}
		return refreshed(data, admin)
	})
}

// refreshed replaces the server and credentials of the current context, and keeps all others.
func refreshed(data []byte, admin kubeconfig.Kubeconfig) ([]byte, error) {
	doc := conf.ParseYAML(data)
	cluster := step.KubeconfigEntry(doc, "", "cluster")
	user := step.KubeconfigEntry(doc, "", "user")
	caPath := child(cluster, "certificate-authority-data")
	certPath := child(user, "client-certificate-data")
	if doc.Scalar(certPath...) == "" || doc.Scalar(caPath...) == "" {
		return nil, errors.New("its current context is not a copy of an admin.conf, so kdoctor leaves it alone")
	}
	for i := range doc.Len("contexts") {
		other := doc.Scalar("contexts", strconv.Itoa(i), "name")
		sameUser := slices.Equal(step.KubeconfigEntry(doc, other, "user"), user)
		sameCluster := slices.Equal(step.KubeconfigEntry(doc, other, "cluster"), cluster)
		if sameUser && !sameCluster {
			return nil, fmt.Errorf("context %s uses the same user for another cluster, so kdoctor leaves it alone", other)
		}
	}

	// A name of the user's own stays, as long as it is for the same cluster.
	server := admin.Cluster.Server
	encode := base64.StdEncoding.EncodeToString
	sameCA := doc.Scalar(caPath...) == encode(admin.Cluster.CertificateAuthorityData)
	if own := doc.Scalar(child(cluster, "server")...); sameCA && replacesName(own, server) {
		server = own
	}
	fields := []struct {
		path  []string
		value string
	}{
		{child(cluster, "server"), server},
		{caPath, encode(admin.Cluster.CertificateAuthorityData)},
		{certPath, encode(admin.User.ClientCertificateData)},
		{child(user, "client-key-data"), encode(admin.User.ClientKeyData)},
	}
	for _, field := range fields {
		var err error
		data, err = conf.SetYAML(data, field.path, field.value)
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}
