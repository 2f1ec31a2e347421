package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kdoctor/internal/facts"
)

// The size of a file does not bound its memory: the three bytes "{}," make a pod of over a kilobyte.
const (
	// maxObjects bounds nodes, pods, claims and volumes together. A snapshot has only system pods and stuck ones.
	maxObjects = 100_000
	// maxItemBytes bounds the memory of all items in lists and maps.
	maxItemBytes = 256 << 20
	// maxPlacements bounds the unscheduled workloads times the nodes: a diagnosis lists every node.
	maxPlacements = 10_000_000
	// maxManifests is as many as are read from a directory. The checks compare each with every other.
	maxManifests = 1000
	// mapEntryOverhead covers the key, and the unused slots of a small map.
	mapEntryOverhead = 64
)

var (
	errTooLarge = errors.New("the snapshot is too large")

	// Parsing a quantity takes time and memory in proportion to the value of its exponent.
	hugeQuantity = regexp.MustCompile(`[eE][+-]?\d{3}|.{64}`)
)

// meter adds up what decoding would allocate, without allocating it.
type meter struct {
	decoder *json.Decoder
	objects int
	bytes   uintptr
	fields  map[reflect.Type][]field
}

type field struct {
	name string
	kind reflect.Type
}

// checkLimits returns errTooLarge or nil. What is wrong with the JSON is for json.Unmarshal to say, which
// allocates nothing for invalid JSON.
func checkLimits(data []byte) error {
	if !json.Valid(data) {
		return nil
	}
	m := meter{decoder: json.NewDecoder(bytes.NewReader(data)), fields: map[reflect.Type][]field{}}
	m.decoder.UseNumber()
	return m.value(reflect.TypeFor[envelope]())
}

// value reads the next value, which would be decoded into kind. A nil kind means that it would be dropped.
func (m *meter) value(kind reflect.Type) error {
	if kind != nil && kind.Kind() == reflect.Pointer {
		kind = kind.Elem()
		m.bytes += kind.Size()
	}
	if err := m.exceeded(); err != nil {
		return err
	}
	token, err := m.decoder.Token()
	if err != nil {
		return err
	}
	if kind == reflect.TypeFor[resource.Quantity]() && hugeQuantity.MatchString(fmt.Sprint(token)) {
		return fmt.Errorf("%w: it has a quantity of over 60 digits", errTooLarge)
	}
	if token != json.Delim('[') && token != json.Delim('{') {
		return nil
	}
	for m.decoder.More() {
		var key json.Token
		if token == json.Delim('{') {
			if key, err = m.decoder.Token(); err != nil {
				return err
			}
		}
		name, _ := key.(string)
		if err := m.value(m.enter(kind, name)); err != nil {
			return err
		}
	}
	_, err = m.decoder.Token() // the closing bracket
	return err
}

func (m *meter) exceeded() error {
	switch {
	case m.objects > maxObjects:
		return fmt.Errorf("%w: it has more than %d nodes, pods, claims and volumes", errTooLarge, maxObjects)
	case m.bytes > maxItemBytes:
		return fmt.Errorf("%w: its items would take more than %d MiB of memory", errTooLarge, maxItemBytes>>20)
	}
	return nil
}

// enter counts one member of a list, a map or a struct, and returns its type.
func (m *meter) enter(parent reflect.Type, name string) reflect.Type {
	switch {
	case parent == nil:
		return nil
	case parent.Kind() == reflect.Slice:
		m.bytes += cost(parent.Elem())
		if reflect.PointerTo(parent.Elem()).Implements(reflect.TypeFor[metav1.Object]()) {
			m.objects++
		}
		return parent.Elem()
	case parent.Kind() == reflect.Map:
		m.bytes += cost(parent.Elem()) + mapEntryOverhead
		return parent.Elem()
	case parent.Kind() == reflect.Struct:
		for _, f := range m.fieldsOf(parent) {
			if strings.EqualFold(f.name, name) { // as encoding/json matches them
				return f.kind
			}
		}
	}
	return nil
}

// cost is the memory for an item, and for what the checks may make of it.
func cost(item reflect.Type) uintptr {
	const forText, forEvidence, forFinding = 64, 256, 2048
	switch item {
	case reflect.TypeFor[facts.Setting](), reflect.TypeFor[facts.Rule](), reflect.TypeFor[facts.Match](),
		reflect.TypeFor[facts.Route](), reflect.TypeFor[facts.Placed](), reflect.TypeFor[facts.Chain](),
		reflect.TypeFor[facts.Action](), reflect.TypeFor[facts.Element](), reflect.TypeFor[facts.TableRoute](),
		reflect.TypeFor[facts.NextHop](): // a real snapshot can have very many
		return forEvidence
	}
	if item.Kind() == reflect.Struct && item.PkgPath() == reflect.TypeFor[facts.Setting]().PkgPath() {
		return forFinding
	}
	return max(item.Size(), forText)
}

// checkPlacements refuses a decoded cluster that would take too much memory to diagnose.
func checkPlacements(cluster *facts.Cluster) error {
	unscheduled := map[facts.Owner]bool{}
	for i := range cluster.Pods.Value {
		if pod := &cluster.Pods.Value[i]; pod.Spec.NodeName == "" {
			unscheduled[facts.OwnerOf(pod)] = true
		}
	}
	if nodes := len(cluster.Nodes.Value); nodes > 0 && len(unscheduled) > maxPlacements/nodes {
		return fmt.Errorf("%w: it has %d unscheduled workloads, and the limit for %d nodes is %d",
			errTooLarge, len(unscheduled), nodes, maxPlacements/nodes)
	}
	return nil
}

// fieldsOf lists a struct's own fields before those of the structs that it embeds, which they hide.
func (m *meter) fieldsOf(kind reflect.Type) []field {
	if fields, known := m.fields[kind]; known {
		return fields
	}
	var own, embedded []field
	for f := range kind.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name != "":
			own = append(own, field{name, f.Type})
		case f.Anonymous && f.Type.Kind() == reflect.Struct:
			embedded = append(embedded, m.fieldsOf(f.Type)...)
		default:
			own = append(own, field{f.Name, f.Type})
		}
	}
	m.fields[kind] = append(own, embedded...)
	return m.fields[kind]
}
