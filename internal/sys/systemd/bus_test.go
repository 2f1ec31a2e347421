package systemd

import (
	"bufio"
	"encoding/binary"
	"net"
	"strings"
	"testing"

	"github.com/godbus/dbus/v5"
)

// busLacking is connected to a systemd that answers each property with its name, but for one.
func busLacking(t *testing.T, unknown string) *Bus {
	ours, theirs := net.Pipe()
	go func() {
		in := bufio.NewReader(theirs)
		for _, reply := range []string{"REJECTED EXTERNAL\r\n", "OK 1\r\n", ""} {
			if _, err := in.ReadString('\n'); err == nil && reply != "" {
				_, _ = theirs.Write([]byte(reply))
			}
		}
		for call, err := dbus.DecodeMessage(in); err == nil; call, err = dbus.DecodeMessage(in) {
			reply := dbus.Message{Type: dbus.TypeMethodReply, Body: []any{dbus.MakeVariant(call.Body[1])}}
			reply.Headers = map[dbus.HeaderField]dbus.Variant{
				dbus.FieldReplySerial: dbus.MakeVariant(call.Serial()),
				dbus.FieldSignature:   dbus.MakeVariant(dbus.SignatureOf(dbus.Variant{})),
			}
			if call.Body[1] == unknown {
				reply.Type = dbus.TypeError
				reply.Headers[dbus.FieldErrorName] = dbus.MakeVariant("org.freedesktop.DBus.Error.UnknownProperty")
			}
			_ = reply.EncodeTo(theirs, binary.LittleEndian)
		}
	}()
	conn, err := dbus.NewConn(ours, dbus.WithContext(t.Context()))
	if err == nil {
		err = conn.Auth([]dbus.Auth{dbus.AuthExternal("0")})
	}
	if err != nil {
		t.Fatal(err)
	}
	bus := &Bus{ready: make(chan struct{}), conn: conn}
	close(bus.ready)
	return bus
}

func TestAnOldSystemdCountsNoRestarts(t *testing.T) {
	properties, err := busLacking(t, "NRestarts").unitProperties(t.Context(), "kubelet.service")
	if err != nil || properties["MainPID"] != "MainPID" || properties["NRestarts"] != nil {
		t.Errorf("got %v, %v", properties, err)
	}
	_, err = busLacking(t, "ActiveState").unitProperties(t.Context(), "kubelet.service")
	if err == nil || !strings.Contains(err.Error(), "UnknownProperty") {
		t.Errorf("a unit without a state gave %v", err)
	}
}
