package trace

import (
	"encoding/json"
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// command joins words into a line for a shell.
func command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = redact.Quote(word)
	}
	return strings.Join(quoted, " ")
}

// kubectl returns a command that acts on the cluster which this run has read.
func (e *explainer) kubectl(words ...string) string {
	const lead = "run " // by which package advice knows a command
	program := strings.TrimSuffix(strings.TrimPrefix(e.shell.Complete(lead+"kubectl -"), lead), "-")
	return program + command(words...)
}

// patchService returns a command that makes one change, and leaves the rest of the Service alone.
func (e *explainer) patchService(spec map[string]any) string {
	object := &e.Service.Value.Object
	patch := encode(map[string]any{"spec": spec})
	return e.kubectl("-n", object.Namespace, "patch", "service", object.Name, "-p", patch)
}

func encode(value any) string {
	data, _ := json.Marshal(value) // the values are plain data
	return string(data)
}

// traceCommand is for advice, which completes it.
func (e *explainer) traceCommand(namespace, pod, target string) string {
	return traceCommand(namespace, pod, target, e.Protocol)
}

func traceCommand(namespace, pod, target string, protocol facts.Protocol) string {
	line := command("kdoctor", "trace", "-n", namespace, pod, target)
	if protocol == facts.UDP {
		line += " --udp"
	}
	return line
}

func (e *explainer) protocolName() string { return strings.ToUpper(string(e.Protocol)) }

// place is a network namespace: the node's, or that of one of its pods.
type place struct {
	name string
	path string // "" for the node's
}

func placeOf(pod *facts.TracePod) place { return place{name: "pod " + pod.Key(), path: pod.Path} }

// sudo returns a command that runs there as root.
func (p place) sudo(words ...string) string {
	if p.path == "" {
		return "sudo " + command(words...)
	}
	return "sudo " + command("nsenter", "--net="+p.path) + " " + command(words...)
}
