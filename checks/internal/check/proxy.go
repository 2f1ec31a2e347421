package check

import (
	"net/url"

	"golang.org/x/net/http/httpproxy"

	"kdoctor/internal/facts"
)

// GoesToProxy reports whether a Go program with these variables sends an HTTPS request for a host to the proxy.
func GoesToProxy(proxy facts.Proxy, host string) bool {
	config := httpproxy.Config{HTTPSProxy: proxy.HTTPS, NoProxy: proxy.NoProxy}
	proxyURL, _ := config.ProxyFunc()(&url.URL{Scheme: "https", Host: host}) // a proxy that is no URL is not used
	return proxyURL != nil
}
