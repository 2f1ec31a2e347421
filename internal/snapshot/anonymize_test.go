package snapshot

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/facts"
)

// anonymizeTexts returns what becomes of strings that are in one snapshot.
func anonymizeTexts(t *testing.T, texts ...string) []string {
	t.Helper()
	anonymous, err := Anonymize(&facts.Snapshot{Unfinished: texts})
	if err != nil {
		t.Fatal(err)
	}
	return anonymous.Unfinished
}

func TestNoChosenNameGetsThrough(t *testing.T) {
	for text, private := range map[string]string{
		"kubernetes-prod-acme-1":                            "prod acme",
		"198.51.100.17":                                     "198.51",
		"billing-svc":                                       "billing",
		"localhost-shop.k8s.io":                             "shop",
		"/home/alice/.kube/config":                          "alice",
		"123456789012.dkr.ecr.amazonaws.com/team/web:1":     "123456789012 team web",
		"ip-172-31-5-9.ec2.internal":                        "172-31",
		"lookup db7.corp.example on 8.8.4.4:53: no host":    "db7 corp 8.8.4",
		"the job of Müller at AcmeCorp failed":              "ller Acme Corp",
		"dial tcp [2a01:4f8:1::7]:443, ip:2a01:4f8:2::7: x": "2a01 4f8",
		"at 12:30:203.0.113.9 from ::ffff:198.51.100.7":     "203.0.113 198.51.100",
		"fe80::5054:ff:fe12:3456%eth0 is 52:54:00:12:34:56": "fe12 12:34",
	} {
		got := anonymizeTexts(t, text)[0]
		for name := range strings.FieldsSeq(private) {
			if strings.Contains(got, name) {
				t.Errorf("%q became %q", text, got)
			}
		}
	}
}

func TestWhatIsTheSameEverywhereStays(t *testing.T) {
	for _, text := range []string{
		"node-role.kubernetes.io/control-plane", "registry.k8s.io/kube-apiserver:v1.34.3", "/etc/kubernetes/pki/ca.crt",
		"E1229 03:04:05.123456 dial tcp 127.0.0.1:6443: connect: connection refused", "CrashLoopBackOff", "8589934592",
		"10.96.0.0/12", "10.96.0.10", "0.0.0.0/0", "[::]:10250", "::1", "255.255.255.0", "100Mi", "1m30s",
	} {
		if got := anonymizeTexts(t, text)[0]; got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestAnOrdinaryWordIsReplacedOnlyAsAName(t *testing.T) {
	got := anonymizeTexts(t, "because", `pod "because/etcd" failed because of it`)
	if want := `pod "` + got[0] + `/etcd" failed because of it`; got[0] == "because" || got[1] != want {
		t.Errorf("got %q", got)
	}
}

func TestNamesInKeysAndObjectsAreReplacedAlike(t *testing.T) {
	labels := map[string]string{"acme.com/team": "payments"}
	original := &facts.Snapshot{}
	original.Cluster.Nodes.Value = []corev1.Node{{
		ObjectMeta: metav1.ObjectMeta{Name: "zeus", Labels: labels},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "acme.com/team", Effect: corev1.TaintEffectNoSchedule}}},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"acme.com/dongle": {}}},
	}}
	original.Cluster.Pods.Value = []corev1.Pod{{Spec: corev1.PodSpec{NodeName: "zeus", NodeSelector: labels}}}
	anonymous, err := Anonymize(original)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := Encode(anonymous, "")
	for _, name := range []string{"acme", "team", "payments", "zeus", "dongle"} {
		if strings.Contains(string(data), name) {
			t.Errorf("%s is in %s", name, data)
		}
	}
	node, pod := anonymous.Cluster.Nodes.Value[0], anonymous.Cluster.Pods.Value[0]
	key := node.Spec.Taints[0].Key
	if pod.Spec.NodeName != node.Name || node.Labels[key] == "" || node.Labels[key] != pod.Spec.NodeSelector[key] {
		t.Errorf("they no longer match: %s", data)
	}
	if original.Cluster.Nodes.Value[0].Name != "zeus" {
		t.Error("the original was changed")
	}
}

// randomNetworks returns CIDRs that often contain one another.
func randomNetworks(random *rand.Rand) []string {
	texts := []string{defaultServiceCIDR.String()}
	for range 30 {
		raw := [][]byte{{10, 96, 0, 1}, {172, 16, 0, 0}, {8, 8, 8, 8}, {0x2a, 1, 15: 1}, {0xfd, 15: 0}}[random.IntN(5)]
		raw[1+random.IntN(len(raw)-1)] ^= byte(random.Uint32())
		addr, _ := netip.AddrFromSlice(raw)
		shortest := 4 + len(raw) + len(raw)/8
		network := netip.PrefixFrom(addr, shortest+random.IntN(addr.BitLen()-shortest+1))
		texts = append(texts, network.String(), network.Masked().String())
	}
	return texts
}

// withAddresses returns the CIDRs, and then the address of each.
func withAddresses(networks []string) []string {
	all := slices.Clone(networks)
	for _, text := range networks {
		all = append(all, netip.MustParsePrefix(text).Addr().String())
	}
	return all
}

func TestAddressesMoveToReservedRangesAndKeepTheirNetworks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		texts := randomNetworks(random)
		changed := anonymizeTexts(t, withAddresses(texts)...)
		for i := range texts {
			was, is := netip.MustParsePrefix(texts[i]), netip.MustParsePrefix(changed[i])
			if alone := changed[len(texts)+i]; alone != is.Addr().String() {
				t.Fatalf("%s became %s, but without its length %s", was, is, alone)
			}
			isReserved := reservedFor(is).Contains(is.Addr()) || is.Addr().As16()[12] == 10
			if !isReserved || (was == was.Masked() && is != is.Masked()) {
				t.Fatalf("%s became %s", was, is)
			}
			for j := range texts {
				other, otherNow := netip.MustParsePrefix(texts[j]).Addr(), netip.MustParsePrefix(changed[j]).Addr()
				if was.Contains(other) != is.Contains(otherNow) {
					t.Fatalf("%s and %s became %s and %s", was, other, is, otherNow)
				}
			}
		}
	}
}
