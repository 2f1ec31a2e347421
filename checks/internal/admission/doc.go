// Package admission checks what stands between a request and the API server's storage: webhooks, quotas and
// policies, and the servers behind aggregated APIs.
package admission
