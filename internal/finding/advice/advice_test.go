package advice

import (
	"slices"
	"strings"
	"testing"

	"kdoctor/internal/facts"
)

func TestCommandsAreCompleted(t *testing.T) {
	node := Shell{AdminConf: "/admin.conf"}
	chosen := Shell{
		Invocation: facts.Invocation{Kubeconfig: "/my file", Context: "c", Timeout: "9s"},
		Config:     "/k.yaml",
		InitConfig: "/k.yaml",
		NoNetwork:  true,
	}
	for _, test := range []struct {
		shell      Shell
		text, want string
	}{
		{
			node, "Run: systemctl daemon-reload && systemctl restart a",
			"Run: sudo systemctl daemon-reload && sudo systemctl restart a",
		},
		{
			node, "See `kubectl get csr`, then run ip link delete a.",
			"See `sudo kubectl --kubeconfig /admin.conf get csr`, then run sudo ip link delete a.",
		},
		{node, "Run `kubectl get csr` on a control plane.", ""},
		{node, "If kubeadm join failed, do not run kubeadm reset.", ""},
		{Shell{}, "Run: kubectl uncordon a", ""},
		{chosen, "Run: kubectl uncordon a", "Run: kubectl --kubeconfig '/my file' --context c uncordon a"},
		{chosen, "Run: kdoctor why -n a", "Run: kdoctor why -n a --context c --kubeconfig '/my file'"},
		{chosen, "Run `kdoctor check` on w1.", "Run `sudo kdoctor check` on w1."},
		{
			chosen, "Run `kdoctor fix a`.",
			"Run `sudo kdoctor fix a --context c --kubeconfig '/my file' --config /k.yaml --timeout 9s --no-network`.",
		},
		{chosen, "Run: kubeadm init phase addon all", "Run: sudo kubeadm init phase addon all --config /k.yaml"},
		{
			node, "Run: kubeadm init phase a && kubeadm init phase b",
			"Run: `sudo kubeadm init phase a --config kubeadm-config.yaml && sudo kubeadm init phase b --config kubeadm-config.yaml`." +
				aboutRecoveredConfig,
		},
	} {
		if test.want == "" {
			test.want = test.text
		}
		got := test.shell.Complete(test.text)
		if again := test.shell.Complete(got); got != test.want || again != got {
			t.Errorf("%s\n gave %s\n then %s\n want %s", test.text, got, again, test.want)
		}
	}
}

func TestASentenceWithAResetIsReplaced(t *testing.T) {
	for text, want := range map[string]string{
		"Go back. Or run `kubeadm reset` here, and join. Then wait.": "Go back. No. Then wait.",
		"Run: sudo kubeadm reset -f":                                 "No.",
		"Do not run kubeadm reset.":                                  "Do not run kubeadm reset.",
	} {
		if got := WithoutReset(text, "No."); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestALineNeverBreaksInsideACommand(t *testing.T) {
	got := Words("See `journalctl -u a`,  or run: ip link && ip route")
	if want := []string{"See", "`journalctl -u a`,", "or", "run:", "ip link && ip route"}; !slices.Equal(got, want) {
		t.Errorf("got %s", strings.Join(got, "|"))
	}
}
