// Package remediate turns findings into a plan, applies it under a journal, verifies it, and takes
// it back. It is the only code that changes a machine or a cluster.
package remediate

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/gather"
)

// change is one kind of step. Both directions may be repeated: after a crash it is not known how
// far one got.
type change interface {
	describe() Description
	apply(context.Context, *machine) error
	undo(context.Context, *machine) error
}

// Description is what a step will do, free of secrets.
type Description struct {
	Text     string `json:"description"`
	Diff     string `json:"diff,omitempty"`
	Restarts string `json:"restarts,omitempty"`
}

// phase orders the steps of a plan, so that a daemon restarts once, after all that it reads has changed.
type phase int

const (
	preparing phase = iota
	editing
	enabling
	restartingRuntime
	restartingKubelet
	restartingPods
	patching
	recreating
)

// restarts reports whether a step only makes others take effect, and so is repeated after they are undone.
func (p phase) restarts() bool { return p >= restartingRuntime && p != patching }

// step is a change as the journal stores it. Exactly one of its pointers is set.
type step struct {
	Phase phase     `json:"phase"`
	State stepState `json:"state,omitempty"`

	File        *fileEdit      `json:"file,omitempty"`
	Sysctl      *sysctlWrite   `json:"sysctl,omitempty"`
	Command     *command       `json:"command,omitempty"`
	NftRule     *nftRule       `json:"nftRule,omitempty"`
	Issue       *issuance      `json:"issue,omitempty"`
	Enable      *unitEnabling  `json:"enable,omitempty"`
	RestartUnit *unitRestart   `json:"restartUnit,omitempty"`
	RestartPod  *podRestart    `json:"restartPod,omitempty"`
	Node        *nodeEdit      `json:"node,omitempty"`
	Object      *objectEdit    `json:"object,omitempty"`
	ConfigMap   *configMapEdit `json:"configMap,omitempty"`
	Recreate    *podRecreation `json:"recreate,omitempty"`
	EtcdBackup  *etcdBackup    `json:"etcdBackup,omitempty"`
	EtcdPeer    *etcdPeer      `json:"etcdPeer,omitempty"`
}

type stepState string

const (
	planned stepState = ""
	begun   stepState = "begun"
	applied stepState = "applied"
	undone  stepState = "undone"
)

func newStep(when phase, c change) *step {
	s := &step{Phase: when}
	for _, field := range reflect.ValueOf(s).Elem().Fields() {
		if field.Type() == reflect.TypeOf(c) {
			field.Set(reflect.ValueOf(c))
		}
	}
	return s
}

// change returns nil for a kind that this release does not know.
func (s *step) change() change {
	for _, field := range reflect.ValueOf(s).Elem().Fields() {
		if c, ok := field.Interface().(change); ok && !field.IsNil() {
			return c
		}
	}
	return nil
}

// machine is what steps act on.
type machine struct {
	options gather.Options
	run     *Run
	force   bool
	patient bool // something was restarted, so the API is worth waiting for
	client  *apiserver.Writer
}

var (
	errNoAPI = errors.New("the API server cannot be used")
	errNotUp = errors.New("it is not up")
)

// cluster connects when a step first needs to, since earlier steps may be what brings the API back.
func (m *machine) cluster(ctx context.Context) (*apiserver.Writer, error) {
	if m.client != nil {
		return m.client, nil
	}
	client, outcome := gather.Connect(ctx, m.options)
	if client == nil {
		return nil, fmt.Errorf("%w: %s", errNoAPI, outcome.Error)
	} else if client.Access.KubeletCredentials {
		return nil, fmt.Errorf("%w: only the kubelet's credentials work", errNoAPI)
	}
	if m.run != nil && m.run.Cluster != "" && m.run.Cluster != client.Access.CA && !m.force {
		return nil, fmt.Errorf("%s is not the cluster that fix %s was made on", client.Access.Server, m.run.ID)
	} else if m.run != nil && m.run.Cluster == "" {
		m.run.Cluster = client.Access.CA
	}
	m.client = apiserver.NewWriter(client)
	return m.client, nil
}
