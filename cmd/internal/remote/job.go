package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

const (
	// Namespace is exempt from pod security wherever the control plane's own pods are.
	Namespace = "kube-system"
	toStart   = time.Minute
	toAnswer  = 40 * time.Second // the API server gives up on a write after 34
)

// Jobs runs a short-lived Job on each node.
type Jobs struct {
	Client  *apiserver.Client
	Image   string
	Timeout time.Duration // of the snapshot itself
}

// Snapshot removes its Job, however it ends. If this process is killed, the Job's TTL does.
func (j Jobs) Snapshot(ctx context.Context, target Target) (*facts.Snapshot, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	// An interrupt must not leave it unknown whether the Job was made.
	lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), toAnswer)
	defer cancel()
	job := j.job(target)
	defer j.remove(ctx, job.Name) // a request that fails may have made it all the same
	if err := apiserver.NewWriter(j.Client).Create(lasting, apiserver.Jobs(Namespace), job); err != nil {
		return nil, err
	}
	pod, err := j.await(ctx, job.Name)
	if err != nil {
		return nil, err
	}
	reading, stop := context.WithTimeout(ctx, toStart)
	defer stop()
	output, err := j.Client.Logs(reading, apiserver.Pods(Namespace).Named(pod.Name), corev1.PodLogOptions{})
	// A pod that the kubelet turned down has no log.
	if reason := cmp.Or(lastLine(output), pod.Status.Message); pod.Status.Phase == corev1.PodFailed && (reason != "" || err == nil) {
		return nil, errors.New("its Job failed: " + reason)
	} else if err != nil {
		return nil, fmt.Errorf("reading the Job's log: %w", err)
	}
	return snapshotIn(output)
}

// remove has time of its own, however much the rest took.
func (j Jobs) remove(ctx context.Context, job string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), toAnswer)
	defer cancel()
	_ = apiserver.NewWriter(j.Client).Delete(ctx, apiserver.Jobs(Namespace).Named(job))
}

func (j Jobs) await(ctx context.Context, job string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, toStart+j.Timeout)
	defer cancel()
	for {
		var list corev1.PodList
		if err := apiserver.List(ctx, j.Client, apiserver.Pods(Namespace), apiserver.Selector{Labels: "job-name=" + job}, func(pod *corev1.Pod) { list.Items = append(list.Items, *pod) }); apierrors.IsForbidden(err) {
			return nil, err // any other failure may pass
		}
		for i, pod := range list.Items {
			if status := facts.Pulling(&list.Items[i]); status != nil {
				return nil, fmt.Errorf("the node cannot get the image %s: %s", j.Image, cmp.Or(status.State.Waiting.Message, status.State.Waiting.Reason))
			} else if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
				return &list.Items[i], nil
			}
		}
		select {
		case <-ctx.Done():
			return nil, errors.New("its Job did not finish; a node that cannot start pods needs --via ssh")
		case <-time.After(time.Second / 2):
		}
	}
}

// job mounts the host read-only. SYS_PTRACE reads the daemons' environment, NET_ADMIN and NET_RAW the firewall.
func (j Jobs) job(target Target) *batchv1.Job {
	labels := map[string]string{"app.kubernetes.io/name": "kdoctor"}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "kdoctor-" + strings.ToLower(rand.Text()[:12]), Labels: labels}, // known even if the reply is lost
		Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)), ActiveDeadlineSeconds: new(int64((toStart + j.Timeout).Seconds())), TTLSecondsAfterFinished: new(int32(60)),
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				NodeName: target.Name, HostNetwork: true, HostPID: true, RestartPolicy: corev1.RestartPolicyNever, DNSPolicy: corev1.DNSDefault,
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}, AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(1)),
				Volumes: []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}},
				Containers: []corev1.Container{{
					Name: "kdoctor", Image: j.Image, ImagePullPolicy: corev1.PullIfNotPresent, Args: append(target.Args, "--host-root=/host"),
					VolumeMounts: []corev1.VolumeMount{{Name: "host", MountPath: "/host", ReadOnly: true, MountPropagation: new(corev1.MountPropagationHostToContainer)}},
					SecurityContext: &corev1.SecurityContext{
						RunAsUser: new(int64(0)), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false), SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"},
						AppArmorProfile: &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined},
						Capabilities:    &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"SYS_CHROOT", "DAC_READ_SEARCH", "SYS_PTRACE", "NET_ADMIN", "NET_RAW"}},
					},
				}},
			}},
		},
	}
}
