package conf

import (
	"bytes"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kdoctor/internal/facts"
)

func FuzzSysctls(f *testing.F) {
	seed(f, "# k8s\nnet.ipv4.ip_forward\t=\t0\n; off\n-net/bridge/bridge-nf-call-iptables=1 \n"+
		"net.ipv4.conf.*.rp_filter = 2\n-net.ipv4.conf.lo.rp_filter\nvm.x =\n")
	f.Fuzz(func(t *testing.T, data []byte) {
		settings := wantSound(t, data, Sysctls)
		for i, setting := range settings {
			if setting.Value == "-" {
				continue
			}
			_, err := strconv.ParseUint(setting.Value, 10, 32)
			if err == nil && !slices.Contains(SysctlAssignments(settings, setting.Name), setting) {
				t.Fatalf("%+v of %q does not assign its own key", setting, data)
			}
			edited, want := SetSysctlLine(data, setting.Line, "7"), slices.Clone(settings)
			want[i].Value = "7"
			wantSame(t, "after the edit", want, Sysctls("file", edited))
			wantFormKept(t, data, edited)
		}
	})
}

func FuzzNameservers(f *testing.F) {
	seed(f, "nameserver 192.0.2.53 # lab\n; old\n#nameserver 192.0.2.1\nsearch a.example\n"+
		"\tnameserver\tfe80::1%eth0\nnameserver dns.example\nnameserver\n")
	f.Fuzz(func(t *testing.T, data []byte) {
		valid := func(source string, data []byte) facts.Settings { found, _ := Nameservers(source, data); return found }
		wantSound(t, data, func(source string, data []byte) facts.Settings { _, found := Nameservers(source, data); return found })
		servers := wantSound(t, data, valid)
		for _, server := range servers {
			if _, err := netip.ParseAddr(server.Value); err != nil || !strings.Contains(textOfLine(t, data, server.Line), server.Value) {
				t.Fatalf("%q gave %+v", data, server)
			}
		}
		if after := valid("", AppendLines(data, "nameserver ::1")); len(after) != len(servers)+1 || after.Value("nameserver") != "::1" {
			t.Fatalf("adding to %q gave %+v", data, after)
		}
	})
}

func FuzzHosts(f *testing.F) {
	seed(f, "127.0.0.1\tlocalhost\n# 192.0.2.9 old\n192.0.2.11 CP1.example. cp1#api\n::1 ip6-localhost\ncp2 192.0.2.12\n")
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, entry := range wantSound(t, data, Hosts) {
			line, _, _ := strings.Cut(textOfLine(t, data, entry.Line), "#")
			_, err := netip.ParseAddr(entry.Value)
			startsWithAddress := err == nil && strings.HasPrefix(strings.TrimSpace(line), entry.Value)
			if !startsWithAddress || !strings.Contains(strings.ToLower(line), entry.Name) {
				t.Fatalf("%q gave %+v", data, entry)
			}
		}
	})
}

func FuzzFstab(f *testing.F) {
	seed(f, "# <fs>\nUUID=1 / ext4 defaults 0 1\n/swap.img\tnone\tswap\tsw\t0 0\n#/old none swap sw\n"+
		"/a\\040b swap swap\nLABEL=s none swap noauto,auto 0 0 # c\n/off none swap noauto\n")
	f.Fuzz(func(t *testing.T, data []byte) {
		// Not wantSound: systemd reads a carriage return as part of the last field.
		for _, area := range FstabSwap("", data) {
			if !strings.HasPrefix(strings.TrimLeft(textOfLine(t, data, area.Line), " \t"), area.Value) {
				t.Fatalf("%q gave %+v", data, area)
			}
		}
		edited := DisableFstabSwap(data)
		if len(FstabSwap("", edited)) > 0 {
			t.Fatalf("%q became %q", data, edited)
		}
		wantFormKept(t, data, edited)
		without := strings.NewReplacer(",noauto", "", "noauto", "", " ", "", "0", "").Replace
		wantSame(t, "all but noauto", without(string(data)), without(string(edited)))
	})
}

func FuzzLineEdits(f *testing.F) {
	for i, file := range asSaved("one\n\n\tthree # c\n", "\n") {
		f.Add([]byte(file), uint8(i))
	}
	f.Fuzz(func(t *testing.T, data []byte, choice uint8) {
		texts := func(data []byte) (lines []string) {
			for _, line := range Lines(bytes.TrimPrefix(data, []byte(bom))) {
				lines = append(lines, strings.TrimRight(line, "\r"))
			}
			return lines
		}
		number := int(choice) % (len(texts(data)) + 1)
		inserted := InsertLines(data, number, "a", "b")
		wantSame(t, "inserted", slices.Insert(texts(data), number, "a", "b"), texts(inserted))
		wantFormKept(t, data, inserted)
		if string(data) != bom { // which keeps its line, since most programs take it for text
			wantSame(t, "appended", append(texts(data), "a"), texts(AppendLines(data, "a")))
		}
		if number > 0 {
			edited, want := EditLine(data, number, func(line string) string { return line + "!" }), texts(data)
			want[number-1] += "!"
			wantSame(t, "edited", want, texts(edited))
			wantFormKept(t, data, edited)
			start, _ := lineSpan(data, number)
			wantSame(t, "the line at its own start", number, LineAt(data, start))
		}
	})
}
