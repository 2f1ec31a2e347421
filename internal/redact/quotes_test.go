package redact

import (
	"encoding/json"
	"testing"
)

func TestAMessageQuotesOnlyTheHarmlessValuesOfItsFile(t *testing.T) {
	const file = `kind: InitConfiguration
bootstrapTokens: [{token: "abcdef:hunter2\t"}]
certificateKey: hunter2hunter2
---
networking: {podSubnet: 10.244/16}
`
	for _, test := range []struct{ file, message, want string }{
		{file, `the token "abcdef:hunter2\t" is bad`, `the token "[hidden]" is bad`},
		{file, `cannot decode hunter2hunter2`, `cannot decode [hidden]`},
		{file, `podSubnet: Invalid value: "10.244/16"`, `podSubnet: Invalid value: "10.244/16"`},
		{"token: [hunter2", `the token "hunter2" is bad`, `the token "[hidden]" is bad`},
	} {
		if got := Quotes(test.message, test.file); got != test.want {
			t.Errorf("%s became %s", test.message, got)
		}
	}
}

func TestOnlyAWellFormedTokenShowsItsID(t *testing.T) {
	for token, want := range map[string]string{
		"": "", "abcdef.0123456789abcdef": "abcdef", "abcdef.0123456789abcdefx": "abcdef",
		"abcdef:0123456789abcdef": Mask, "abcdef0123456789abcdef": Mask, "0123456789abcdef.abcdef": Mask,
	} {
		if got := TokenID(token); got != want {
			t.Errorf("%q gave %q", token, got)
		}
	}
}

func TestJSONIsPrintableOnceDecoded(t *testing.T) {
	data, _ := json.Marshal("\x1b\r\b\x7f\u009b\u202e\u2028 \\u001b \"<é>\"\n")
	var got string
	err := json.Unmarshal(PrintableJSON(data), &got)
	if want := `\x1b\x0d\x08\x7f\x9b\u202e\u2028 \u001b "<é>"` + "\n"; err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
}
