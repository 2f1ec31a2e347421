package kubeadm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/client/etcd"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
	"kdoctor/internal/sys/rootfs"
)

// storeWait is the time for one answer. An API server without its etcd gives none.
const storeWait = 3 * time.Second

var errAbsent = errors.New("it does not exist")

// Store reads the cluster's objects: through the API server, from a running etcd, or from the files of a stopped one.
type Store struct {
	readers  []storeReader
	failures []error // of the readers that were given up
}

type storeReader struct {
	name string // for a comment, after the object's
	get  func(context.Context, apiserver.Ref, stored) error
}

type stored interface {
	runtime.Object
	Unmarshal([]byte) error
}

// NewStore takes a nil client if the API server cannot be used.
func NewStore(fs rootfs.FS, dialer probe.Dialer, node *facts.Node, client *apiserver.Client) *Store {
	s := &Store{}
	if client != nil {
		s.readers = append(s.readers, storeReader{get: func(ctx context.Context, ref apiserver.Ref, into stored) error {
			err := client.Get(ctx, ref, into)
			if apierrors.IsNotFound(err) {
				return errAbsent
			}
			return err
		}})
	} else {
		s.failures = append(s.failures, errors.New("the API server cannot be used"))
	}
	if node.Role != facts.RoleControlPlane {
		return s
	}
	prefix := cmp.Or(node.Flag(facts.APIServer, "etcd-prefix"), "/registry")
	if node.Manifest(facts.EtcdServer) != nil {
		s.addEtcd(", read from etcd", prefix, func(ctx context.Context, key string) ([]byte, error) {
			member := etcd.NewClient(fs, dialer, node)
			defer member.Close()
			return member.Value(ctx, key)
		})
	}
	// Data that no manifest names may be from before a move to an external etcd.
	dir, err := findEtcdData(fs, node)
	if err == nil && (node.Manifest(facts.EtcdServer) != nil || !isStale(fs.Stat(dir+etcd.DatabaseFile), node)) {
		s.addEtcd(", read from "+dir, prefix, func(_ context.Context, key string) ([]byte, error) {
			return etcd.StoredValue(fs.Root+dir+etcd.DatabaseFile, key)
		})
	}
	return s
}

func (s *Store) addEtcd(name, prefix string, value func(ctx context.Context, key string) ([]byte, error)) {
	get := func(ctx context.Context, ref apiserver.Ref, into stored) error {
		resource := ref.Resource.Resource
		if resource == "nodes" {
			resource = "minions"
		}
		data, err := value(ctx, path.Join("/", prefix, resource, ref.Namespace, ref.Name))
		if err != nil {
			return err
		}
		return decodeStored(data, into)
	}
	s.readers = append(s.readers, storeReader{name: name, get: get})
}

// protobufMagic starts every object that Kubernetes encodes so.
const protobufMagic = "k8s\x00"

func decodeStored(data []byte, into stored) error {
	if data == nil {
		return errAbsent
	}
	data, isProtobuf := bytes.CutPrefix(data, []byte(protobufMagic))
	if !isProtobuf {
		return errors.New("etcd has it encrypted")
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(data); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

// get returns errAbsent if the cluster has no such object.
func (s *Store) get(ctx context.Context, ref apiserver.Ref, into stored) (via string, err error) {
	failures := slices.Clone(s.failures)
	for _, reader := range slices.Clone(s.readers) {
		limited, cancel := context.WithTimeout(ctx, storeWait)
		err := reader.get(limited, ref, into)
		cancel()
		if err == nil || errors.Is(err, errAbsent) {
			return reader.name, err
		}
		failures = append(failures, err)
		if !apierrors.IsForbidden(err) { // it would be as slow the next time
			s.readers = slices.DeleteFunc(s.readers, func(other storeReader) bool { return other.name == reader.name })
			s.failures = append(s.failures, err)
		}
	}
	return "", errors.New(redact.Line(errors.Join(failures...).Error()))
}

// ConfigMapKey returns one key of a ConfigMap in kube-system, and where it was read.
func (s *Store) ConfigMapKey(ctx context.Context, name, key string) (text, source string, err error) {
	var configMap corev1.ConfigMap
	via, err := s.get(ctx, apiserver.ConfigMaps(metav1.NamespaceSystem).Named(name), &configMap)
	if err == nil && configMap.Data[key] == "" {
		err = errAbsent
	}
	return configMap.Data[key], "the ConfigMap " + name + via, err
}

// recordedDocument returns a document that kubeadm has uploaded.
func (s *Store) recordedDocument(ctx context.Context, name, key, kind string) (*document, error) {
	text, source, err := s.ConfigMapKey(ctx, name, key)
	if err != nil {
		return nil, err
	}
	return documentOfKind(source, []byte(text), kind)
}

func documentOfKind(source string, data []byte, kind string) (*document, error) {
	documents, err := parseDocuments(source, data)
	if err == nil && documents[kind] == nil {
		err = errors.New("it has no " + kind)
	}
	return documents[kind], err
}
