package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"kdoctor/cmd/internal/remote"
	"kdoctor/internal/facts"
	"kdoctor/internal/gather"
	"kdoctor/internal/redact"
)

// startTestPod carries out --test-pod. A pod that does not start is no error, since the checks will say why.
func (a *app) startTestPod(ctx context.Context, options checkOptions) (remove func(), err error) {
	taken := gather.Snapshot(ctx, options.Options)
	runtime := taken.Node.Runtime
	image := cmp.Or(runtime.CRI.Value.SandboxImage, runtime.Config.Settings.Value(facts.SandboxImage))
	client, outcome := gather.Connect(ctx, options.Options)
	switch {
	case !taken.Privileged || !taken.Node.InCluster():
		return nil, errors.New("--test-pod needs root on a node of the cluster")
	case client == nil:
		a.say("No test pod was created, since the API server cannot be used: " + outcome.Error)
		return func() {}, nil
	case client.Access.KubeletCredentials:
		return nil, errors.New("--test-pod needs an administrator's --kubeconfig, since a kubelet may not create pods")
	case image == "":
		a.say("No test pod was created, since the runtime does not name its sandbox image.")
		return func() {}, nil
	}

	a.say(fmt.Sprintf("Creating a pod in %s on %s, from %s. It is removed afterwards.", remote.Namespace, taken.Node.Name, image))
	pod := remote.TestPod{Client: client, Node: taken.Node.Name, Image: image, Lifetime: options.wait + options.Timeout + time.Minute}
	removePod, err := pod.Start(ctx)
	if err != nil && ctx.Err() == nil {
		a.say("The test pod cannot be used: " + redact.Line(err.Error()))
	}
	return func() {
		if err := removePod(); err != nil {
			a.say(redact.Line(err.Error()))
		}
	}, nil
}
