package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"kdoctor/internal/finding"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Suite   junitSuite
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// junit writes each finding as a test case. JUnit has no warnings, so those pass, with their text as output.
func (r Report) junit(out io.Writer) error {
	suite := junitSuite{Name: "kdoctor " + r.Node.Name, Tests: len(r.Findings)}
	for _, f := range r.Findings {
		details := &page{}
		details.finding(f, nil)
		test := junitCase{
			Name:  strings.TrimSpace(string(f.ID) + " " + f.Subject),
			Class: cmp.Or(f.Node, r.Node.Name),
		}
		switch f.Status {
		case finding.Fail:
			test.Failure = &junitMessage{Message: f.Summary, Text: details.String()}
			suite.Failures++
		case finding.Unknown:
			test.Error = &junitMessage{Message: f.Summary, Text: details.String()}
			suite.Errors++
		case finding.Skip:
			test.Skipped = &junitMessage{Message: f.Summary}
			suite.Skipped++
		default:
			test.Output = details.String()
		}
		suite.Cases = append(suite.Cases, test)
	}
	data, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, data)
	return err
}
