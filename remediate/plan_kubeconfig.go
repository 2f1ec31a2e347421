package remediate

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/finding/remedy"
	"kdoctor/internal/sys/safefile"
)

// entryOf returns the path of the cluster or user that a kubeconfig's context uses.
func entryOf(doc conf.YAML, context, kind string) []string {
	name := doc.Scalar("contexts", doc.IndexByName("contexts", cmp.Or(context, doc.Scalar("current-context"))), "context", kind)
	return []string{kind + "s", doc.IndexByName(kind+"s", name), kind}
}

func withServer(data []byte, server string) ([]byte, error) {
	return conf.SetYAML(data, append(entryOf(conf.ParseYAML(data), "", "cluster"), "server"), server)
}

func (p *planner) setServer(ctx context.Context, a remedy.SetServer) error {
	server := cmp.Or(p.request.Server, a.Server)
	all := kubeconfig.OfNode(p.options.FS(), p.node)
	i := slices.IndexFunc(all, func(k kubeconfig.Kubeconfig) bool { return k.Facts.Client == a.Consumer && k.Facts.OK() })
	if i < 0 {
		return fmt.Errorf("%s has no kubeconfig that can be read", a.Consumer)
	}
	k := all[i]
	brief, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	if answer := kubeconfig.Verify(brief, p.options.Dialer(), k, server); !answer.OK() {
		return fmt.Errorf("%s does not work with the CA and credentials in %s: %s", server, k.Facts.Path, answer.Detail)
	} else if k.Cluster.Server == server {
		return nil
	}
	if k.Facts.Server.Name == "master" {
		p.note("--master overrides the kubeconfig. Remove it from extraArgs in the kubeadm-config ConfigMap too, if it is there.")
		if own := kubeconfig.Load(p.options.FS(), kubeconfig.Source{Paths: []string{k.Facts.Path}}); kubeconfig.Verify(brief, p.options.Dialer(), k, own.Cluster.Server).OK() && p.request.Server == "" {
			return p.removePodFlag(a.Consumer, "master")
		} else if err := p.removePodFlag(a.Consumer, "master"); err != nil {
			return err
		}
	}
	return cmp.Or(p.edit(k.Facts.Path, func(data []byte) ([]byte, error) { return withServer(data, server) }), p.restartUser(a.Consumer))
}

// editLoginKubeconfig writes as the login user would own it.
func (p *planner) editLoginKubeconfig(apply func([]byte) ([]byte, error)) error {
	login, k := kubeconfig.Login(), p.node.Kubeconfig(facts.LoginUser)
	if login == nil || k == nil {
		return errors.New("the login user is not known")
	}
	uid, _ := strconv.Atoi(login.Uid)
	gid, _ := strconv.Atoi(login.Gid)
	if k.Mode != 0 && k.UID != uid && k.UID != 0 {
		return fmt.Errorf("%s belongs to a third user", k.Path)
	}
	return p.editAs(k.Path, "", safefile.Content{Mode: 0o600, UID: uid, GID: gid}, apply)
}

func (p *planner) giveKubeconfig() error {
	admin := kubeconfig.Load(p.options.FS(), kubeconfig.Source{Paths: []string{facts.KubernetesDir + "/admin.conf"}})
	original, file := p.options.FS().Read(admin.Facts.Path)
	if !admin.Facts.OK() || !file.OK() {
		return fmt.Errorf("%s cannot be read", admin.Facts.Path)
	}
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
func refreshed(data []byte, admin kubeconfig.Kubeconfig) (_ []byte, err error) {
	doc, encode := conf.ParseYAML(data), base64.StdEncoding.EncodeToString
	cluster, user := entryOf(doc, "", "cluster"), entryOf(doc, "", "user")
	if doc.Scalar(append(user, "client-certificate-data")...) == "" || doc.Scalar(append(cluster, "certificate-authority-data")...) == "" {
		return nil, errors.New("its current context is not a copy of an admin.conf, so kdoctor leaves it alone")
	}
	for i := range doc.Len("contexts") {
		other := doc.Scalar("contexts", strconv.Itoa(i), "name")
		if slices.Equal(entryOf(doc, other, "user"), user) && !slices.Equal(entryOf(doc, other, "cluster"), cluster) {
			return nil, fmt.Errorf("context %s uses the same user for another cluster, so kdoctor leaves it alone", other)
		}
	}
	for _, field := range []struct {
		entry      []string
		key, value string
	}{
		{cluster, "server", admin.Cluster.Server}, {cluster, "certificate-authority-data", encode(admin.Cluster.CertificateAuthorityData)},
		{user, "client-certificate-data", encode(admin.User.ClientCertificateData)}, {user, "client-key-data", encode(admin.User.ClientKeyData)},
	} {
		if data, err = conf.SetYAML(data, append(slices.Clip(field.entry), field.key), field.value); err != nil {
			return nil, err
		}
	}
	return data, nil
}
