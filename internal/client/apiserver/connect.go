package apiserver

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kdoctor/internal/client/kubeconfig"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/probe"
)

const (
	// attemptHeadStart is how long one candidate is tried alone before the next one joins in.
	attemptHeadStart = 400 * time.Millisecond
	// betterClientWait is how long a client that may read little is held back for a better one.
	betterClientWait = 2 * attemptHeadStart
)

// ConnectError is the failure of the best candidate, when all have failed.
type ConnectError struct {
	Server     string
	Kubeconfig string
	Err        error
}

func (e *ConnectError) Error() string {
	return redact.Line(e.Server + " with " + e.Kubeconfig + ": " + probe.Classify("", e.Err).Detail)
}

func (e *ConnectError) Unwrap() error { return e.Err }

type attempt struct {
	index  int
	client *Client
	err    error
}

// Connect returns a client for the first candidate that may list nodes, or else for the last that
// the server accepts at all. The next one is tried as soon as one fails or stalls.
func Connect(ctx context.Context, dialer probe.Dialer, candidates []kubeconfig.Kubeconfig) (*Client, error) {
	if len(candidates) == 0 {
		return nil, errors.New("no credentials")
	}
	results := make(chan attempt, len(candidates))
	errs := make([]error, len(candidates))
	limited := attempt{index: -1}
	var settleForLimited <-chan time.Time
	for started, ended := 0, 0; ended < len(candidates); {
		var startNext <-chan time.Time
		if started < len(candidates) {
			index := started
			go func() {
				client, err := open(ctx, dialer, candidates[index])
				results <- attempt{index: index, client: client, err: err}
			}()
			started++
			startNext = time.After(attemptHeadStart)
		}
		select {
		case <-startNext:
		case <-settleForLimited:
			return limited.client, nil
		case result := <-results:
			ended++
			errs[result.index] = result.err
			if result.unlimited() {
				return result.client, nil
			}
			if result.authenticated() && result.index > limited.index {
				limited = result
				settleForLimited = time.After(betterClientWait)
			}
		}
	}
	if limited.client != nil {
		return limited.client, nil
	}
	best := candidates[0]
	return nil, &ConnectError{Server: redact.Line(best.Cluster.Server), Kubeconfig: best.Facts.Path, Err: errs[0]}
}

func (a attempt) unlimited() bool { return a.err == nil && !a.client.Access.KubeletCredentials }

func (a attempt) authenticated() bool { return a.err == nil || apierrors.IsForbidden(a.err) }
