package cluster

import (
	"context"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"

	"kdoctor/internal/client/apiserver"
	"kdoctor/internal/facts"
)

// clientRequests returns this node's requests for a client certificate that have got none, the latest last.
func (r *reader) clientRequests(ctx context.Context) facts.Fact[[]facts.CertificateRequest] {
	type csr = certificatesv1.CertificateSigningRequest
	var own []csr
	selector := apiserver.Selector{Fields: "spec.signerName=" + certificatesv1.KubeAPIServerClientKubeletSignerName}
	err := apiserver.List(ctx, r.client, apiserver.CertificateSigningRequests(), selector, func(item *csr) {
		if item.Spec.Username == "system:node:"+r.scope.Node && len(item.Status.Certificate) == 0 {
			own = append(own, *item)
		}
	})
	slices.SortFunc(own, func(a, b csr) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })

	var requests []facts.CertificateRequest
	for _, item := range own {
		request := facts.CertificateRequest{Name: item.Name}
		for _, condition := range item.Status.Conditions {
			request.Approved = request.Approved || condition.Type == certificatesv1.CertificateApproved
			request.Denied = request.Denied || condition.Type == certificatesv1.CertificateDenied
		}
		requests = append(requests, request)
	}
	return apiserver.FactOf(requests, err)
}
