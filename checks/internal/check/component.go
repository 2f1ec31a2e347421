package check

// ComponentWorks reports whether a static pod's container runs and passes its probe.
func (v *View) ComponentWorks(name string) bool {
	component, container := v.Node.Component(name), v.Node.Container(name)
	switch {
	case component == nil:
		return false
	case container == nil:
		return component.Health.OK()
	}
	return container.Running && !component.Health.Failed()
}
