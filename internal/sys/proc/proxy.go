package proc

import (
	"strings"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// ProxyOf reads proxy variables as Go does: upper case beats lower case. It keeps passwords.
func ProxyOf(variables facts.Settings) facts.Proxy {
	var proxy facts.Proxy
	for name, into := range map[string]*string{"HTTP_PROXY": &proxy.HTTP, "HTTPS_PROXY": &proxy.HTTPS, "NO_PROXY": &proxy.NoProxy} {
		setting, _ := variables.Get(name)
		if setting.Value == "" {
			setting, _ = variables.Get(strings.ToLower(name))
		}
		if *into = setting.Value; setting.Value != "" && (proxy.Source == "" || name == "HTTPS_PROXY") {
			proxy.Source = setting.Source
		}
	}
	return proxy
}

// PublicProxy returns the proxy that variables name, without its password.
func PublicProxy(variables facts.Settings) facts.Proxy {
	proxy := ProxyOf(variables)
	for _, address := range []*string{&proxy.HTTP, &proxy.HTTPS} {
		if at := strings.LastIndexByte(*address, '@'); at >= 0 {
			scheme, _, found := strings.Cut((*address)[:at], "://")
			if !found {
				scheme = "http"
			}
			*address = scheme + "://" + (*address)[at+1:]
		}
		*address = redact.Line(*address)
	}
	proxy.NoProxy = redact.Secrets(proxy.NoProxy) // a misplaced quote puts the other variables here
	return proxy
}
