package proc

import (
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
	"kdoctor/internal/sys/rootfs"
)

// ProxyOf reads proxy variables as Go does: upper case beats lower case. It keeps passwords.
func ProxyOf(variables facts.Settings) facts.Proxy {
	get := func(name string) facts.Setting {
		setting, _ := variables.Get(name)
		if setting.Value == "" {
			setting, _ = variables.Get(strings.ToLower(name))
		}
		return setting
	}
	http, https, noProxy := get("HTTP_PROXY"), get("HTTPS_PROXY"), get("NO_PROXY")
	proxy := facts.Proxy{HTTP: http.Value, HTTPS: https.Value, NoProxy: noProxy.Value}
	// Registries use HTTPS, so the place that sets that one is named first.
	for _, setting := range []facts.Setting{https, http, noProxy} {
		if setting.Value != "" && proxy.Source == "" {
			proxy.Source = setting.Source
		}
	}
	return proxy
}

// ProxyInEffect reads a process's environment. It names the unit's file as the source if that agrees.
func ProxyInEffect(fs rootfs.FS, pid int, configured facts.Fact[facts.Proxy]) facts.Fact[facts.Proxy] {
	variables, file := Environment(fs, pid)
	if !file.OK() {
		return configured
	}
	running := PublicProxy(variables)
	if configured.Value.HTTP == running.HTTP && configured.Value.HTTPS == running.HTTPS {
		running.Source = configured.Value.Source
	}
	return facts.Known(running)
}

// PublicProxy returns the proxy that variables name, without its password.
func PublicProxy(variables facts.Settings) facts.Proxy {
	proxy := ProxyOf(variables)
	proxy.HTTP = withoutLogin(proxy.HTTP)
	proxy.HTTPS = withoutLogin(proxy.HTTPS)
	// A misplaced quote puts the other variables here. A plain list stays whole, since a fix writes it back.
	if strings.ContainsAny(proxy.NoProxy, "=@") {
		proxy.NoProxy = redact.Secrets(proxy.NoProxy)
	}
	return proxy
}

// withoutLogin does not parse the address, since an unescaped password makes it no URL.
func withoutLogin(address string) string {
	if at := strings.LastIndexByte(address, '@'); at >= 0 {
		scheme, _, found := strings.Cut(address[:at], "://")
		if !found {
			scheme = "http"
		}
		address = scheme + "://" + address[at+1:]
	}
	return redact.Line(address)
}
