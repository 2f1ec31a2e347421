package checks

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"kdoctor/internal/facts"
)

// This file finds, by reflection, every fact of a snapshot that can be missing, and takes it away as a collector
// would. So a new fact is covered as soon as a recording has it.

// removal takes one fact away from a snapshot, in place.
type removal struct {
	field string // such as Node.Manifests[].Mounts[].Host
	path  string // with the keys and indexes
	was   string // its state or result, and its value if that is a boolean
	how   string
	apply func() (restore func())
}

// removalsOf lists the removals for each Outcome that says something, and for each Probe that was made.
func removalsOf(s *facts.Snapshot) []removal {
	var all []removal
	place{value: reflect.ValueOf(s).Elem(), store: func() {}}.walk(&all)
	return all
}

// place is a value in a snapshot.
type place struct {
	value       reflect.Value
	field, path string
	store       func()        // makes a change of value part of the snapshot, which matters inside a map
	owner       reflect.Value // the struct that embeds it, if any
}

func (p place) walk(all *[]removal) {
	switch p.value.Kind() {
	case reflect.Pointer:
		if !p.value.IsNil() {
			p.value = p.value.Elem()
			p.walk(all)
		}
	case reflect.Slice:
		for i := range p.value.Len() {
			p.element(p.value.Index(i), i).walk(all)
		}
	case reflect.Map:
		p.walkMap(all)
	case reflect.Struct:
		if strings.HasPrefix(p.value.Type().PkgPath(), "kdoctor/") {
			p.walkStruct(all)
		}
	default:
	}
}

func (p place) element(value reflect.Value, key any) place {
	return place{value: value, field: p.field + "[]", path: fmt.Sprintf("%s[%v]", p.path, key), store: p.store}
}

func (p place) walkMap(all *[]removal) {
	keys := p.value.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	for _, key := range keys {
		entry := p.element(copyOf(p.value.MapIndex(key)), key)
		entry.store = func() { p.value.SetMapIndex(key, entry.value) }
		entry.walk(all)
	}
}

func (p place) walkStruct(all *[]removal) {
	switch fact := p.value.Addr().Interface().(type) {
	case *facts.Probe:
		if fact.Result != facts.NotProbed {
			*all = append(*all, p.removal(string(fact.Result), "not probed", p.value, func() { *fact = facts.Probe{} }))
		}
		return
	case *facts.Outcome:
		if !fact.Unread() {
			p.addOutcome(all, fact)
		}
		return
	}
	for field, value := range p.value.Fields() {
		inner := place{value: value, field: p.field, path: p.path, store: p.store}
		switch {
		case !field.IsExported():
			continue
		case !field.Anonymous:
			inner.field = strings.TrimPrefix(p.field+"."+field.Name, ".")
			inner.path = strings.TrimPrefix(p.path+"."+field.Name, ".")
		case p.value.Type() == reflect.TypeFor[facts.File]() && p.owner.IsValid():
			inner.owner = p.owner // such as a Manifest, all of which is what the file says
		default:
			inner.owner = p.value
		}
		inner.walk(all)
	}
}

func (p place) addOutcome(all *[]removal, outcome *facts.Outcome) {
	whole := p.owner
	if !whole.IsValid() {
		whole = p.value
	}
	was := string(outcome.State)
	if fact, isBool := whole.Interface().(facts.Fact[bool]); isBool {
		was += fmt.Sprint(" ", fact.Value)
	}
	for _, state := range []facts.State{facts.TimedOut, facts.Denied, facts.NotCollected} {
		*all = append(*all, p.removal(was, cmp.Or(string(state), "not collected"), whole, func() {
			forgetContent(whole)
			*outcome = facts.Outcome{State: state, Error: string(state)}
		}))
	}
}

// removal returns the removal that makes a change within whole.
func (p place) removal(was, how string, whole reflect.Value, change func()) removal {
	return removal{field: p.field, path: p.path, was: was, how: how, apply: func() func() {
		original := copyOf(whole)
		change()
		p.store()
		return func() {
			whole.Set(original)
			p.store()
		}
	}}
}

// forgetContent zeroes all but the fields that say which thing could not be read, and who uses it.
// A certificate's Key is a file of its own.
func forgetContent(fact reflect.Value) {
	for field, value := range fact.Fields() {
		switch field.Name {
		case "Path", "Component", "Client", "Owner", "UsedBy", "Source", "Key":
		case "File":
			forgetContent(value)
		default:
			value.SetZero()
		}
	}
}

func copyOf(value reflect.Value) reflect.Value {
	copied := reflect.New(value.Type()).Elem()
	copied.Set(value)
	return copied
}
