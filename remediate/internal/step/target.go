package step

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
	"kdoctor/internal/sys/rootfs"
	"kdoctor/internal/sys/safefile"
)

var (
	errNoAPI     = errors.New("the API server cannot be used")
	errEtcdNotUp = errors.New("it is not up")
)

// Journal is what steps need of the run that they belong to.
type Journal interface {
	// Save writes the run to disk, with what its steps have learned so far.
	Save() error
	// Keep stores a copy of a file where a person can find it.
	Keep(path string, content *safefile.Content) error
	// Dir returns the run's private directory.
	Dir() string
	// AllSteps returns the steps of every round.
	AllSteps() []*Step
	// BindCluster records the run's cluster, or returns an error if the run was made on another.
	BindCluster(facts.Access) error
}

// Target is the node and the cluster that steps act on. Steps reach them in no other way.
type Target struct {
	Root        string // the directory that stands for /, or ""
	Run         Runner
	Env         Env
	Credentials apiserver.KubeconfigFlags
	Journal     Journal // nil until the first plan is approved
	Force       bool    // undo --force

	client *apiserver.Client
}

func (t *Target) files() safefile.FS { return safefile.FS{Root: t.Root} }

func (t *Target) fs() rootfs.FS { return rootfs.FS{Root: t.Root} }

func (t *Target) hasProgram(name string) error {
	if t.fs().Which(name) == "" {
		return fmt.Errorf("%s is not installed", name)
	}
	return nil
}

// Client returns a read-only client. It connects at the first call, since earlier steps may be
// what brings the API server back.
func (t *Target) Client(ctx context.Context) (*apiserver.Client, error) {
	if t.client != nil {
		return t.client, nil
	}
	client, outcome := t.Env.APIServer(ctx, t.Credentials)
	if client == nil {
		return nil, fmt.Errorf("%w: %s", errNoAPI, outcome.Error)
	}
	if client.Access.KubeletCredentials {
		return nil, fmt.Errorf("%w: only the kubelet's credentials work", errNoAPI)
	}
	if t.Journal != nil {
		err := t.Journal.BindCluster(client.Access)
		if err != nil && !t.Force {
			return nil, err
		}
	}
	t.client = client
	return client, nil
}

// Disconnect makes the next call to Client read the kubeconfigs again and choose among them.
func (t *Target) Disconnect() { t.client = nil }

func (t *Target) writer(ctx context.Context) (*apiserver.Writer, error) {
	client, err := t.Client(ctx)
	if err != nil {
		return nil, err
	}
	return apiserver.NewWriter(client), nil
}

// IsTransient reports whether a step's error is that of a server which is not up yet.
func IsTransient(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code >= http.StatusInternalServerError
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return true
	}
	return errors.Is(err, errNoAPI) || errors.Is(err, errEtcdNotUp) || errors.Is(err, io.EOF)
}
