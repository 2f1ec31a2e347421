// Package checks turns a snapshot of a node and its cluster into findings.
//
// # Checks are pure functions
//
// A check reads only the snapshot: no file, socket or clock. The same snapshot therefore always gives the same
// findings, whether it was just collected or is replayed with "kdoctor check --from". A check never changes
// anything either. It may attach a remedy, which is plain data that package remediate carries out.
//
// # Statuses
//
// A check returns one finding for each subject that it looks at, such as a file, a port or a node:
//
//   - pass: the subject is healthy.
//   - warn: it works now, but is likely to break.
//   - fail: it is broken now.
//   - skip: the check does not apply here, or the user has switched it off.
//   - unknown: the check applies, but the facts that it needs could not be collected.
//
// A failure that is normal just after a start is marked as starting, and is reported as a warning unless a
// lasting failure explains it.
//
// # Symptoms and causes
//
// Checks do not call one another. A fault says which capability it breaks, and a symptom which it requires. When all
// checks have run, each failure becomes the cause of the findings that require what it breaks. A failure without a
// cause is a root cause; the report leads with those, and shows the rest as their symptoms.
//
// # Adding a check
//
// Write one file in the package for its subject below checks/internal, and add one line to [All].
//
// # Stability
//
// The supported interfaces of kdoctor are its command line and its JSON output. This package is exported to show
// the structure of the program, and may change in any release.
package checks
