package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/task"
)

// Etcd asks the local member about its cluster, or tries the external servers that the API server names.
func (r Reader) Etcd(ctx context.Context, node *facts.Node) facts.Etcd {
	var etcd facts.Etcd
	var group task.Group
	if apiServer := node.Manifest(facts.APIServer); apiServer != nil && node.Manifest(facts.EtcdServer) == nil {
		servers := strings.FieldsFunc(apiServer.Flags.Value("etcd-servers"), func(c rune) bool { return c == ',' })
		etcd.External = make([]facts.Probe, len(servers))
		for i, server := range servers {
			group.Go(func() {
				etcd.External[i], _ = probe.HTTP(ctx, r.etcdTransport(node), probe.Request{URL: server + "/version"})
				etcd.External[i].Target = redact.Line(server)
			})
		}
		group.Wait()
	}
	if node.Manifest(facts.EtcdServer) == nil {
		return etcd
	}
	transport := r.etcdTransport(node)
	transport.DisableKeepAlives = false
	defer transport.CloseIdleConnections()
	etcd.Members = etcdMembers(ctx, transport, node)
	group.Go(func() {
		var status struct{ Errors []string }
		if askEtcd(ctx, transport, node, "maintenance/status", struct{}{}, &status) == nil {
			for _, alarm := range status.Errors {
				etcd.Alarms = append(etcd.Alarms, redact.Line(alarm))
			}
		}
	})
	for i, member := range etcd.Members.Value {
		if peer, err := url.Parse(member.PeerURL); err == nil && len(etcd.Members.Value) > 1 {
			group.Go(func() { etcd.Members.Value[i].Peer = r.Dialer.TCP(ctx, peer.Host) })
		}
	}
	group.Wait()
	return etcd
}

// EtcdMembers lists the members that the local one knows. That needs no quorum.
func (r Reader) EtcdMembers(ctx context.Context, node *facts.Node) facts.Fact[[]facts.EtcdMember] {
	return etcdMembers(ctx, r.etcdTransport(node), node)
}

func etcdMembers(ctx context.Context, transport http.RoundTripper, node *facts.Node) facts.Fact[[]facts.EtcdMember] {
	var reply struct {
		Members []struct {
			ID        uint64 `json:"ID,string"`
			Name      string
			PeerURLs  []string
			IsLearner bool
		}
	}
	if err := askEtcd(ctx, transport, node, "cluster/member/list", struct{}{}, &reply); err != nil {
		return facts.Missing[[]facts.EtcdMember](facts.Outcome{State: facts.Failed, Error: redact.Line(err.Error())})
	}
	var members []facts.EtcdMember
	for _, m := range reply.Members {
		if len(m.PeerURLs) > 0 {
			members = append(members, facts.EtcdMember{ID: m.ID, Name: redact.Line(m.Name), PeerURL: redact.Line(m.PeerURLs[0]), Learner: m.IsLearner})
		}
	}
	slices.SortFunc(members, func(a, b facts.EtcdMember) int { return strings.Compare(a.PeerURL, b.PeerURL) })
	return facts.Known(members)
}

// AskEtcd calls the local member's JSON gateway with the API server's credentials.
func (r Reader) AskEtcd(ctx context.Context, node *facts.Node, call string, request, into any) error {
	return askEtcd(ctx, r.etcdTransport(node), node, call, request, into)
}

func askEtcd(ctx context.Context, transport http.RoundTripper, node *facts.Node, call string, request, into any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	server := localEtcd(node)
	result, reply := probe.HTTP(ctx, transport, probe.Request{URL: server + "/v3/" + call, Body: string(body)})
	if !result.OK() {
		return fmt.Errorf("etcd at %s: %s", server, result.Detail)
	} else if reply.Status != http.StatusOK {
		return fmt.Errorf("etcd at %s: %s", server, redact.Line(reply.Body))
	}
	return json.Unmarshal([]byte(reply.Body), into)
}

func (r Reader) etcdTransport(node *facts.Node) *http.Transport {
	var k Kubeconfig
	k.Cluster.CertificateAuthorityData, _ = r.FS.Read(node.FlagPath(facts.APIServer, "etcd-cafile"))
	certificate, certFile := r.FS.Read(node.FlagPath(facts.APIServer, "etcd-certfile"))
	key, keyFile := r.FS.Read(node.FlagPath(facts.APIServer, "etcd-keyfile"))
	_, k.client = describePair(certificate, certFile, key, keyFile)
	return r.Dialer.Transport(k.tlsConfig())
}

func localEtcd(node *facts.Node) string {
	server, _, _ := strings.Cut(node.Flag(facts.EtcdServer, "listen-client-urls"), ",")
	return strings.Replace(server, "0.0.0.0", "127.0.0.1", 1)
}

// EtcdSnapshot writes what etcdctl snapshot save would.
func (r Reader) EtcdSnapshot(ctx context.Context, node *facts.Node, out io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, localEtcd(node)+"/v3/maintenance/snapshot", strings.NewReader("{}"))
	if err != nil {
		return err
	}
	response, err := r.etcdTransport(node).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// The stream ends with the checksum of all before it.
	for sum, chunks := sha256.New(), json.NewDecoder(response.Body); ; {
		var chunk struct{ Result struct{ Blob []byte } }
		if err := chunks.Decode(&chunk); err != nil {
			return fmt.Errorf("etcd's snapshot is incomplete: %w", err)
		}
		if _, err := out.Write(chunk.Result.Blob); err != nil || bytes.Equal(chunk.Result.Blob, sum.Sum(nil)) {
			return err
		}
		sum.Write(chunk.Result.Blob)
	}
}

// EtcdDataDir returns the host's folder behind etcd's --data-dir. After a restore the two often differ.
func EtcdDataDir(node *facts.Node) string {
	dir := "/var/lib/etcd"
	if manifest := node.Manifest(facts.EtcdServer); manifest != nil {
		onHost, _ := hostPath(manifest.Mounts, cmp.Or(manifest.Flags.Value("data-dir"), dir))
		dir = cmp.Or(onHost, dir)
	}
	return dir
}
