package probe

import (
	"errors"
	"testing"
)

// It calls only the guard, and so opens no connection.
func TestTheMetadataServiceIsRefused(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]error{
		"169.254.169.254:80":          ErrMetadata,
		"[::ffff:169.254.169.254]:80": ErrMetadata,
		"[fd00:ec2::254]:80":          ErrMetadata,
		"169.254.169.254:53":          nil,
		"169.254.20.10:8080":          nil,
		"127.0.0.1:80":                nil,
	} {
		if got := refuseMetadata("tcp", address, nil); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", address, got, want)
		}
	}
}
