package host

import "testing"

func TestDropInsForAllServicesCount(t *testing.T) {
	service := below(t, map[string]string{
		"/lib/systemd/system/a.service": "", "/lib/systemd/system/a.service.d/2.conf": "[Service]\nEnvironment=B=own",
		"/etc/systemd/system/service.d/1.conf": "[Service]\nEnvironment=A=all", "/etc/systemd/system/service.d/2.conf": "[Service]\nEnvironment=B=all",
	}).Service("a.service")
	if service.Environment.Value("A") != "all" || service.Environment.Value("B") != "own" {
		t.Errorf("got %+v", service.Environment)
	}
}
