package host

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kdoctor/internal/conf"
	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

const clockTick = 10 * time.Millisecond // USER_HZ is 100 on every architecture

func (r Reader) started(pid int) time.Time {
	stat := r.FS.Text(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	var uptime unix.Timespec
	if len(fields) < 20 || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return time.Time{}
	}
	ticks, _ := strconv.ParseInt(fields[19], 10, 64)
	return time.Now().Add(time.Duration(ticks)*clockTick - time.Duration(uptime.Nano())).UTC()
}

func pids() []int {
	entries, _ := os.ReadDir("/proc")
	var found []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			found = append(found, pid)
		}
	}
	return found
}

// FindProcess returns a process of that name in this machine's own mount namespace, or 0.
func (r Reader) FindProcess(name string) int {
	own, _ := os.Readlink("/proc/self/ns/mnt")
	for _, pid := range pids() {
		if r.FS.Text(fmt.Sprintf("/proc/%d/comm", pid)) == name {
			if mounts, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid)); err != nil || mounts == own {
				return pid
			}
		}
	}
	return 0
}

// Arguments returns the command line of a running process, program first.
func (r Reader) Arguments(pid int) facts.Settings {
	source := fmt.Sprintf("/proc/%d/cmdline", pid)
	var words facts.Settings
	for word := range strings.FieldsFuncSeq(r.FS.Text(source), func(c rune) bool { return c == 0 }) {
		words = append(words, facts.Setting{Value: word, Source: source})
	}
	return words
}

func (r Reader) environment(pid int) (facts.Settings, facts.File) {
	data, file := r.FS.Read(fmt.Sprintf("/proc/%d/environ", pid))
	var variables facts.Settings
	for pair := range strings.SplitSeq(string(data), "\x00") {
		name, value, _ := strings.Cut(pair, "=")
		variables = append(variables, facts.Setting{Name: name, Value: value, Source: file.Path})
	}
	return variables, file
}

// proxyOf reads proxy variables as Go does: upper case beats lower case. It keeps passwords.
func proxyOf(variables facts.Settings) facts.Proxy {
	var proxy facts.Proxy
	for name, into := range map[string]*string{"HTTP_PROXY": &proxy.HTTP, "HTTPS_PROXY": &proxy.HTTPS, "NO_PROXY": &proxy.NoProxy} {
		setting, _ := variables.Get(name)
		if setting.Value == "" {
			setting, _ = variables.Get(strings.ToLower(name))
		}
		if *into = setting.Value; setting.Value != "" && (proxy.Source == "" || name == "HTTPS_PROXY") {
			proxy.Source = setting.Source
		}
	}
	return proxy
}

// PublicProxy returns the proxy that variables name, without its password.
func PublicProxy(variables facts.Settings) facts.Proxy {
	proxy := proxyOf(variables)
	for _, address := range []*string{&proxy.HTTP, &proxy.HTTPS} {
		if at := strings.LastIndexByte(*address, '@'); at >= 0 {
			scheme, _, found := strings.Cut((*address)[:at], "://")
			if !found {
				scheme = "http"
			}
			*address = scheme + "://" + (*address)[at+1:]
		}
		*address = redact.Line(*address)
	}
	proxy.NoProxy = redact.Secrets(proxy.NoProxy) // a misplaced quote puts the other variables here
	return proxy
}

func (r Reader) shellProxy() facts.Proxy {
	data, _ := r.FS.Batch(1).Read("/etc/environment")
	variables := conf.EnvSettings("/etc/environment", data)
	if r.Live() {
		for _, pair := range os.Environ() {
			name, value, _ := strings.Cut(pair, "=")
			variables = append(variables, facts.Setting{Name: name, Value: value, Source: "this shell"})
		}
	}
	return PublicProxy(variables)
}
