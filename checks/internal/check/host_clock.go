package check

import "time"

// Backdated is how early Kubernetes starts a certificate, to allow for clocks that differ.
const Backdated = 5 * time.Minute
