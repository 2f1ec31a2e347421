package redact

import (
	"strings"
	"testing"
)

func TestOnlyHarmlessValuesAreKept(t *testing.T) {
	for setting, kept := range map[string]bool{
		"advertise-address=${IP}": true, "etcd-servers=https://$(HOST):2379": true, "anything=$(PIN)": true,
		"fail-swap-on=False": true, "resolvConf=pod-resolv.conf": true, "evictionHard.memory.available=5%": true,
		"quota-backend-bytes=8589934592": true, "anything=30s": true, "anything=/etc/Anything": true,
		"node-monitor-period=soon": true,
		"pin=123456":               false, "peerPass=hunter2": false, "key=/Hunter2+x": false, `config={"a":"hunter2"}`: false,
		"hostname-override=master.internalservices": true, "tls-private-key=/etc/tls.key": true,
		"etcd-servers=https://master.internalservices.example:2379,https://b:2379": true,
		"net.password=hunter2": false, "fs.s3a.secret.key=hunter2": false, "password=/hunter2": false,
		"db-config=host=db pwd=hunter2": false,
		"server=bob:hunter2@db":         false, "endpoint=https://db/?a=hunter2": false,
	} {
		name, value, _ := strings.Cut(setting, "=")
		if got := Value(name, value); (got == value) != kept || strings.Contains(got, "unter2") {
			t.Errorf("%s became %s", setting, got)
		}
	}
}
