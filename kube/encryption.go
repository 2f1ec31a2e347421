package kube

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	"kdoctor/internal/client/etcd"
	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/collect"
)

// Encryption starts a second look for an API server that logs that it cannot decrypt: which key the object needs,
// and which files name that key. It must be called after Probe, to whose facts about etcd it adds.
func Encryption(ctx context.Context, run *collect.Run, files *Files, runtime *collect.Result[facts.Runtime]) {
	if files.Node.Manifest(facts.APIServer) == nil {
		return
	}
	limit := collect.FirstThird(ctx)
	collect.Start(run, facts.FromEtcd, func() facts.Encryption {
		node := files.Node
		node.Runtime = runtime.WaitUntil(limit)
		failure := facts.DecryptionFailure(node.Container(facts.APIServer))
		if failure.Text == "" {
			return facts.Encryption{}
		}
		return reader(run.Target).encryption(ctx, &node, failure)
	}).Store(func(s *facts.Snapshot, encryption facts.Encryption) { s.Node.Etcd.Encryption = encryption })
}

func (r reader) encryption(ctx context.Context, node *facts.Node, failure facts.LogLine) facts.Encryption {
	encryption := facts.Encryption{Configs: r.encryptionConfigs(node)}
	match := regexp.MustCompile(`(?i)key:? [\\"]*(/[\w./:-]+)`).FindStringSubmatch(failure.Text)
	if match == nil || node.Manifest(facts.EtcdServer) == nil {
		return encryption
	}
	encryption.Object = match[1]
	client := etcd.NewClient(r.FS, r.Dialer, node)
	defer client.Close()
	key, err := client.EncryptedWith(ctx, encryption.Object)
	encryption.Key = facts.Known(key)
	if err != nil {
		encryption.Key.Outcome = facts.Outcome{State: facts.Failed, Error: redact.Line(err.Error())}
	}
	return encryption
}

func (r reader) encryptionConfigs(node *facts.Node) []facts.EncryptionConfig {
	const maxFiles = 100
	paths := []string{node.FlagPath(facts.APIServer, "encryption-provider-config")}
	for _, pattern := range []string{"/*.y*ml*", "/*/*.y*ml*", "/*enc*", "/*/*enc*"} {
		for _, path := range r.FS.Glob(facts.KubernetesDir + pattern) {
			if len(paths) < maxFiles && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	var configs []facts.EncryptionConfig
	batch := r.FS.Batch(1)
	for _, path := range paths {
		data, file := batch.Read(path)
		if document := conf.ParseYAML(data); document.Scalar("kind") == "EncryptionConfiguration" {
			configs = append(configs, facts.EncryptionConfig{File: file, Keys: encryptionKeys(document)})
		}
	}
	return configs
}

func encryptionKeys(document conf.YAML) []facts.EncryptionKey {
	var keys []facts.EncryptionKey
	add := func(provider string, item []string) {
		if name := document.Scalar(slices.Concat(item, []string{"name"})...); name != "" {
			keys = append(keys, facts.EncryptionKey{Provider: provider, Name: redact.Line(name), Line: document.Line(item...)})
		}
	}
	for _, resource := range itemsOf(document, nil, "resources") {
		for _, provider := range itemsOf(document, resource, "providers") {
			add("kms", slices.Concat(provider, []string{"kms"}))
			for _, cipher := range []string{"aescbc", "aesgcm", "secretbox"} {
				for _, key := range itemsOf(document, provider, cipher, "keys") {
					add(cipher, key)
				}
			}
		}
	}
	return keys
}

// itemsOf returns the paths of the first items in a list. Aliases could otherwise multiply them without end.
func itemsOf(document conf.YAML, parent []string, list ...string) [][]string {
	const maxItems = 20
	path := slices.Concat(parent, list)
	var items [][]string
	for i := range min(document.Len(path...), maxItems) {
		items = append(items, slices.Concat(path, []string{strconv.Itoa(i)}))
	}
	return items
}
