package trace

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"kdoctor/internal/facts"
)

// ParseTarget reads IP:PORT, NAME:PORT, svc/NAME[:PORT] or pod/NAME:PORT.
func ParseTarget(text string) (facts.TraceTarget, error) {
	target, problem := parseTarget(text)
	if problem != "" {
		const forms = "IP:PORT, NAME:PORT, svc/NAME[:PORT] or pod/NAME:PORT"
		return target, fmt.Errorf("the target %q %s; use %s", text, problem, forms)
	}
	target.Text = text
	return target, nil
}

func parseTarget(text string) (target facts.TraceTarget, problem string) {
	if strings.Contains(text, "://") {
		return target, "is a URL"
	}
	if kind, rest, isObject := strings.Cut(text, "/"); isObject {
		return parseObject(kind, rest)
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		if strings.Count(text, ":") > 1 && !strings.HasPrefix(text, "[") {
			return target, "needs brackets around an IPv6 address, and a port"
		}
		return target, "has no port"
	}
	if target.Port, problem = parsePort(port); problem != "" {
		return target, problem
	}
	addr, err := netip.ParseAddr(host)
	if err != nil {
		target.Kind, target.Name = facts.ToName, host
		return target, checkHostName(host)
	}
	target.Kind, target.Address = facts.ToAddress, addr.Unmap()
	if target.Address.IsUnspecified() || target.Address.IsMulticast() || addr.Zone() != "" {
		return target, "is not the address of one host"
	}
	return target, ""
}

func parseObject(kind, rest string) (target facts.TraceTarget, problem string) {
	switch strings.ToLower(kind) {
	case "svc", "service", "services":
		target.Kind = facts.ToService
	case "po", "pod", "pods":
		target.Kind = facts.ToPod
	default:
		return target, "is neither a Service nor a pod"
	}
	name, port, hasPort := strings.Cut(rest, ":")
	target.Name = name
	isPortName := len(validation.IsDNS1123Label(port)) == 0 && strings.Trim(port, "0123456789") != ""
	switch {
	case !isObjectName(name):
		problem = "has no valid name"
	case target.Kind == facts.ToService && isPortName:
		target.PortName = port
	case hasPort:
		target.Port, problem = parsePort(port)
	case target.Kind == facts.ToPod:
		problem = "has no port"
	}
	return target, problem
}

func parsePort(text string) (port int, problem string) {
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return 0, "needs a port from 1 to 65535"
	}
	return int(number), ""
}

func checkHostName(name string) (problem string) {
	const maxLength = 253
	labels := regexp.MustCompile(`^\w[-\w]{0,62}(\.\w[-\w]{0,62})*\.?$`)
	// Digits and dots alone are a mistyped address.
	if len(name) > maxLength || !labels.MatchString(name) || strings.Trim(name, "0123456789.") == "" {
		return "has neither a valid address nor a valid name"
	}
	return ""
}

// ParsePod reads NAME or pod/NAME.
func ParsePod(text string) (string, error) {
	name := text
	for _, kind := range []string{"po/", "pod/", "pods/"} {
		name = strings.TrimPrefix(name, kind)
	}
	if !isObjectName(name) {
		return "", fmt.Errorf("%q is not the name of a pod; give one pod, and its namespace with -n", text)
	}
	return name, nil
}

// CheckNamespace refuses what cannot be a namespace. It may be empty.
func CheckNamespace(name string) error {
	if name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not the name of a namespace", name)
	}
	return nil
}

func isObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
