package host

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdoctor/internal/facts"
)

func TestParseManagedLinks(t *testing.T) {
	const output = `eth0:connected:office: left
veth1:connecting (getting IP configuration):Wired connection 1
cni0:connected (externally):cni0
flannel.1:connecting (externally):flannel.1
tunl0:disconnected:
cali1:unmanaged:
`
	want := []facts.ManagedLink{
		{Name: "eth0", Connection: "office: left"},
		{Name: "veth1", Connection: "Wired connection 1", Connecting: true},
	}
	if diff := cmp.Diff(want, parseManagedLinks(output)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
