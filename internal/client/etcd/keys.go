package etcd

import (
	"bytes"
	"context"
	"errors"

	"kdoctor/internal/facts"
	"kdoctor/internal/redact"
)

// rangeRequest is serializable, so that the member answers by itself.
type rangeRequest struct {
	Key          []byte `json:"key"`
	End          []byte `json:"range_end,omitempty"`
	CountOnly    bool   `json:"count_only"`
	Serializable bool   `json:"serializable"`
}

// HasPrefix reports whether any key starts with a prefix, which must be ASCII. It reads no value.
func (c *Client) HasPrefix(ctx context.Context, prefix string) (bool, error) {
	end := []byte(prefix)
	end[len(end)-1]++
	var reply struct {
		Count int64 `json:"count,string"`
	}
	request := rangeRequest{Key: []byte(prefix), End: end, CountOnly: true, Serializable: true}
	err := c.call(ctx, "kv/range", request, &reply)
	return reply.Count > 0, err
}

// Value returns nil if there is no such key.
func (c *Client) Value(ctx context.Context, key string) ([]byte, error) {
	var reply struct{ Kvs []struct{ Value []byte } }
	err := c.call(ctx, "kv/range", rangeRequest{Key: []byte(key), Serializable: true}, &reply)
	if err != nil || len(reply.Kvs) == 0 {
		return nil, err
	}
	return reply.Kvs[0].Value, nil
}

// EncryptedWith names the key that an object is encrypted with. The API server puts that before the ciphertext, as in
// k8s:enc:aescbc:v1:key1:. Nothing else of the value is kept.
func (c *Client) EncryptedWith(ctx context.Context, object string) (facts.EncryptionKey, error) {
	value, err := c.Value(ctx, object)
	if err != nil {
		return facts.EncryptionKey{}, err
	}
	if value == nil {
		return facts.EncryptionKey{}, errors.New("etcd no longer has it")
	}
	rest, encrypted := bytes.CutPrefix(value, []byte("k8s:enc:"))
	parts := bytes.SplitN(rest, []byte(":"), 4)
	if !encrypted || len(parts) < 4 {
		return facts.EncryptionKey{Provider: "identity"}, nil
	}
	return facts.EncryptionKey{Provider: redact.Line(string(parts[0])), Name: redact.Line(string(parts[2]))}, nil
}
