package host

import (
	"context"
	"os"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

const systemdName = "org.freedesktop.systemd1"

// Systemd connects to systemd.
func Systemd(ctx context.Context) (*systemd.Conn, error) {
	return systemd.NewConnection(func() (*dbus.Conn, error) { return dialSystemd(ctx) })
}

// unitProperties uses one plain connection. That of Systemd is two, and each keeps systemd busy
// for longer than the question does.
func unitProperties(ctx context.Context, name string) (properties map[string]any, err error) {
	conn, err := dialSystemd(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	unit := conn.Object(systemdName, dbus.ObjectPath("/org/freedesktop/systemd1/unit/"+systemd.PathBusEscape(name)))
	err = unit.CallWithContext(ctx, "org.freedesktop.DBus.Properties.GetAll", 0, "").Store(&properties)
	return properties, err
}

// dialSystemd prefers the private socket, which is root's alone and works while the bus is down.
func dialSystemd(ctx context.Context) (*dbus.Conn, error) {
	if conn, err := dbus.Dial("unix:path=/run/systemd/private", dbus.WithContext(ctx)); err == nil {
		if conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}) == nil && answersPing(ctx, conn) {
			return conn, nil
		}
		conn.Close()
	}
	return dbus.ConnectSystemBus(dbus.WithContext(ctx))
}

// answersPing asks repeatedly, since systemd can leave a call that arrives together with the end of
// the handshake unread until more comes.
func answersPing(ctx context.Context, conn *dbus.Conn) bool {
	for patience := 5 * time.Millisecond; ctx.Err() == nil; patience *= 2 {
		select {
		case <-conn.Object(systemdName, "/").GoWithContext(ctx, "org.freedesktop.DBus.Peer.Ping", 0, nil).Done:
			return conn.Connected()
		case <-time.After(patience):
		}
	}
	return false
}
