// Package remediate fixes what the checks find, and undoes those fixes. It is the only code that
// changes a node, or an object in its cluster that kdoctor did not create.
//
// A check does not fix anything. It attaches a remedy to its finding, as plain data. [Fix] then
// works in rounds:
//
//  1. Collect a snapshot, run the checks, and select the findings that the request names.
//  2. Turn their remedies into ordered steps (internal/plan), and ask the UI for approval.
//  3. Apply the steps (internal/step). Each is written to the journal (internal/journal) before it
//     acts, with all that is needed to revert it, and each is safe to repeat.
//  4. Collect again until the findings clear. If something that worked before does not come back,
//     roll the round back. If the fix uncovers more that the request names, start another round.
//
// After a crash, the same request resumes from the journal. [Undo] reverts a run from its journal
// alone, and [History] lists the runs. Every release can undo the journals of all earlier ones.
//
// All access to the machine goes through [Options], so tests run against a temporary directory
// and fakes.
//
// This is not a supported Go API. The supported interfaces are the kdoctor command and its JSON.
package remediate
