// Package advice finds the commands in a sentence of advice, and completes them so that they work when pasted.
//
// A command is written bare, as root would type it on the node. It starts with a known program, after a backtick,
// a colon, "run" or "&&". It ends at the closing backtick, or else with its clause.
package advice

import (
	"slices"
	"strings"
)

// Command is the place of a command in a text.
type Command struct {
	Start, End int
	Words      []string // without sudo
}

// Is reports whether the command starts with these words.
func (c Command) Is(words ...string) bool {
	return len(c.Words) >= len(words) && slices.Equal(c.Words[:len(words)], words)
}

// Programs lists the programs that advice may tell the user to run. All but kubectl need root.
func Programs() []string {
	return []string{
		"kdoctor", "kubectl", "kubeadm", "etcdctl", "crictl", "ctr", "containerd config",
		"systemctl", "systemd-analyze", "journalctl", "timedatectl", "hostnamectl",
		"ip", "nft", "iptables", "ip6tables", "ufw", "firewall-cmd", "tcpdump", "nsenter", "modprobe", "swapoff", "install -m",
	}
}

// Commands returns the commands in a text, in order.
func Commands(text string) []Command {
	var commands []Command
	for at := 0; at < len(text); at++ {
		if !mayStartCommand(text[:at]) || !startsWithProgram(text[at:]) {
			continue
		}
		inBackticks := strings.Count(text[:at], "`")%2 == 1
		end := at + commandLength(text[at:], inBackticks)
		words := strings.Fields(strings.TrimPrefix(text[at:end], "sudo "))
		commands = append(commands, Command{Start: at, End: end, Words: words})
		at = end
	}
	return commands
}

func mayStartCommand(before string) bool {
	if strings.HasSuffix(before, "not run ") {
		return false
	}
	return slices.ContainsFunc([]string{"`", ": ", "run ", "Run ", "&& "}, func(lead string) bool {
		return strings.HasSuffix(before, lead)
	})
}

func startsWithProgram(text string) bool {
	text = strings.TrimPrefix(text, "sudo ")
	return slices.ContainsFunc(Programs(), func(program string) bool {
		rest, found := strings.CutPrefix(text, program)
		return found && strings.HasPrefix(rest, " ")
	})
}

func commandLength(text string, inBackticks bool) int {
	ends := []string{"`", " && ", ". ", ", ", ")"}
	if inBackticks {
		ends = ends[:2]
	}
	quoted := false
	for i := range len(text) {
		if text[i] == '\'' {
			quoted = !quoted
		}
		isEnd := func(end string) bool { return strings.HasPrefix(text[i:], end) || text[i:] == strings.TrimSpace(end) }
		if !quoted && slices.ContainsFunc(ends, isEnd) {
			return i
		}
	}
	return len(text)
}

// Words splits a text at the places where a line may break, which is never inside a command.
func Words(text string) []string {
	commands := Commands(text)
	var words []string
	start := 0
	for i, char := range text + " " {
		inCommand := slices.ContainsFunc(commands, func(c Command) bool {
			return c.Start <= i && (i < c.End || isChained(text, c, i))
		})
		if char != ' ' || inCommand {
			continue
		}
		if i > start {
			words = append(words, text[start:i])
		}
		start = i + 1
	}
	return words
}

// isChained reports whether a position is in the && that follows a command.
func isChained(text string, c Command, at int) bool {
	const and = " && "
	return strings.HasPrefix(text[c.End:], and) && at < c.End+len(and)
}
