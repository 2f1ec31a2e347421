//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"kdoctor/internal/api"
	"kdoctor/internal/gather"
)

// controlPlane is the lab's own etcd, API server and scheduler on loopback, with no kubelet.
type controlPlane struct {
	testing.TB
	dir, bin, etcd, kubeconfig string
	client                     *api.Client
}

func (c *controlPlane) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *controlPlane) freePort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func (c *controlPlane) start(program string, args ...string) {
	log, err := os.Create(filepath.Join(c.dir, filepath.Base(program)+".log"))
	c.must(err)
	command := exec.Command(program, args...)
	command.Stderr, command.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	c.must(command.Start())
	c.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
}

func (c *controlPlane) until(what string, limit time.Duration, done func() bool) {
	c.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > limit {
			c.Fatalf("waited in vain for %s", what)
		}
	}
}

func startEtcd(t testing.TB) *controlPlane {
	home, release := cmp.Or(os.Getenv("LAB_DIR"), "/var/tmp/kdoctor-lab"), cmp.Or(os.Getenv("LAB_K8S"), "1.34.3")
	c := &controlPlane{TB: t, dir: t.TempDir(), bin: home + "/conda-" + release + "/bin/"}
	c.etcd = "http://127.0.0.1:" + c.freePort()
	c.start(home+"/rootfs-"+release+"/usr/bin/etcd", "--data-dir", c.dir+"/etcd", "--listen-client-urls", c.etcd, "--advertise-client-urls", c.etcd,
		"--listen-peer-urls", "http://127.0.0.1:"+c.freePort(), "--unsafe-no-fsync", "--max-txn-ops", "1000", "--max-request-bytes", "10000000")
	return c
}

func (c *controlPlane) startAPIServer() {
	port := c.freePort()
	c.kubeconfig = c.dir + "/kubeconfig"
	c.must(exec.Command("openssl", "genrsa", "-out", c.dir+"/sa.key").Run())
	c.must(os.WriteFile(c.dir+"/tokens", []byte("test,admin,1,system:masters\n"), 0o600))
	c.must(os.WriteFile(c.kubeconfig, []byte(`{"apiVersion":"v1","kind":"Config","current-context":"c","contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}],
		"clusters":[{"name":"c","cluster":{"server":"https://127.0.0.1:`+port+`","certificate-authority":"apiserver.crt"}}],"users":[{"name":"u","user":{"token":"test"}}]}`), 0o600))
	c.start(c.bin+"kube-apiserver", "--etcd-servers", c.etcd, "--bind-address", "127.0.0.1", "--advertise-address", "192.0.2.250", "--secure-port", port, "--cert-dir", c.dir,
		"--token-auth-file", c.dir+"/tokens", "--service-account-key-file", c.dir+"/sa.key", "--service-account-signing-key-file", c.dir+"/sa.key", "--service-account-issuer", "test",
		"--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection", "--endpoint-reconciler-type", "none", "--authorization-mode", "RBAC")
	c.until("the API server", 10*time.Minute, func() bool {
		if c.client == nil {
			c.client, _ = gather.Connect(context.Background(), gather.Options{Credentials: api.Choice{Kubeconfig: c.kubeconfig}})
			return false
		}
		_, err := c.client.Do(context.Background(), api.Request{Path: "/readyz"})
		return err == nil
	})
}

// command has the lab's kubectl and this cluster's kubeconfig.
func (c *controlPlane) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env = []string{"KUBECONFIG=" + c.kubeconfig, "HOME=" + c.dir, "PATH=" + c.bin + ":/usr/bin:/bin"}
	return command
}
