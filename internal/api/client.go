// Package api talks to the Kubernetes API and reads the cluster's facts. It uses plain paths, since
// a typed client would link every API group into the binary.
package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

const (
	protobuf     = "application/vnd.kubernetes.protobuf"
	largestReply = 64 << 20
	firstPage    = 500
	largestPage  = 2000 // the server's cost for each page grows with the whole list
)

var errTooLarge = fmt.Errorf("the answer is larger than %d MiB", largestReply>>20)

// Client is a connection to one API server with one set of credentials.
type Client struct {
	Access    facts.Access
	Namespace string // the context's default
	server    string
	http      *http.Client
	clockLead time.Duration // of the server's clock over this machine's
}

// Request is one call. Method defaults to GET, and ContentType to JSON.
type Request struct {
	Method, Path, ContentType, Accept string
	Body                              []byte
	As                                string // a user to impersonate
}

// Error is a refusal by the server.
type Error struct {
	Code    int
	Message string
	resume  string
}

func (e *Error) Error() string { return e.Message }

// HasCode reports whether err is a refusal with that HTTP status.
func HasCode(err error, code int) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == code
}

// OutcomeOf classifies the result of a call.
func OutcomeOf(err error) facts.Outcome {
	outcome := facts.Outcome{State: facts.Failed}
	switch {
	case err == nil:
		return facts.Outcome{State: facts.OK}
	case HasCode(err, http.StatusForbidden):
		outcome.State = facts.Denied
	case HasCode(err, http.StatusNotFound):
		outcome.State = facts.Absent
	case errors.Is(err, context.DeadlineExceeded):
		return facts.Outcome{State: facts.TimedOut, Error: "the API server did not answer in time"}
	}
	outcome.Error = redact.Line(err.Error())
	return outcome
}

// Do sends a request and returns the body of the reply. It waits when the server asks it to.
func (c *Client) Do(ctx context.Context, request Request) ([]byte, error) {
	const attempts = 8
	for attempt := 1; ; attempt++ {
		body, header, err := c.send(ctx, request)
		if !HasCode(err, http.StatusTooManyRequests) || attempt == attempts {
			return body, err
		}
		seconds, _ := strconv.Atoi(header.Get("Retry-After"))
		select {
		case <-time.After(max(time.Duration(seconds)*time.Second, 25*time.Millisecond<<attempt)):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (c *Client) send(ctx context.Context, r Request) ([]byte, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, http.MethodGet), c.server+r.Path, bytes.NewReader(r.Body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", cmp.Or(r.Accept, "application/json, */*"))
	request.Header.Set("Content-Type", cmp.Or(r.ContentType, "application/json"))
	if r.As != "" {
		request.Header.Set("Impersonate-User", r.As)
	}
	response, err := c.http.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, nil, urlErr.Err
	}
	defer response.Body.Close()
	var body bytes.Buffer
	body.Grow(int(min(max(response.ContentLength, 0), largestReply)) + bytes.MinRead)
	if size, err := body.ReadFrom(io.LimitReader(response.Body, largestReply)); size == largestReply {
		return nil, response.Header, errTooLarge
	} else if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return body.Bytes(), response.Header, err
	}
	var status metav1.Status
	_ = decode(body.Bytes(), &status) // a proxy's refusal is no Status, and the code then says enough
	message := cmp.Or(status.Message, fmt.Sprintf("HTTP %d", response.StatusCode))
	return nil, response.Header, &Error{Code: response.StatusCode, Message: redact.Line(message), resume: status.Continue}
}

type protoMessage interface{ Unmarshal([]byte) error }

func decode(body []byte, into any) error {
	raw, isProto := bytes.CutPrefix(body, []byte("k8s\x00"))
	message, ok := into.(protoMessage)
	if !isProto || !ok {
		return json.Unmarshal(body, into)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(raw); err != nil {
		return err
	}
	return message.Unmarshal(envelope.Raw)
}

// Get reads one object, as protobuf if its type allows.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	request := Request{Path: path}
	if _, ok := into.(protoMessage); ok {
		request.Accept = protobuf + ", application/json"
	}
	body, err := c.Do(ctx, request)
	if err != nil {
		return err
	}
	return decode(body, into)
}

// Create posts an object, as another user if one is named, and reads the reply back into it.
func (c *Client) Create(ctx context.Context, path, as string, object any) error {
	body, err := json.Marshal(object)
	if err == nil {
		body, err = c.Do(ctx, Request{Method: http.MethodPost, Path: path, Body: body, As: as})
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(body, object)
}

// List reads a collection one page at a time. When a page's token has expired it goes on from the
// newer one that the server offers.
func List[L any, P interface {
	*L
	GetContinue() string
}](ctx context.Context, c *Client, path string, each func(P)) error {
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	for token, pageSize, most := "", firstPage, largestPage; ; pageSize = min(2*pageSize, most) {
		page := P(new(L))
		err := c.Get(ctx, path+separator+"limit="+strconv.Itoa(pageSize)+"&continue="+url.QueryEscape(token), page)
		if refusal, ok := errors.AsType[*Error](err); ok && refusal.Code == http.StatusGone && refusal.resume != "" && refusal.resume != token {
			token = refusal.resume
			continue
		} else if errors.Is(err, errTooLarge) && pageSize > 1 {
			most = pageSize / 2
			continue
		} else if err != nil {
			return err
		}
		each(page)
		if token = page.GetContinue(); token == "" {
			return nil
		}
	}
}

func factOf[T any](value T, err error) facts.Fact[T] {
	if err != nil {
		return facts.Missing[T](OutcomeOf(err))
	}
	return facts.Known(value)
}
